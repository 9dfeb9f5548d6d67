"""What became of each DICOM image, in sentences that identify nobody."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from organmotion.io.dicom.frames import Frame

_MOST_LISTED = 12


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def of_series(numbers: Iterable[int]) -> str:
    """Such as ` of series 3, 5`. Descriptions are free text, which may name the patient."""
    known = sorted(set(numbers) - {0})
    if len(known) > _MOST_LISTED:
        return f" of {len(known)} series from {known[0]} to {known[-1]}"
    return f" of series {', '.join(map(str, known))}" if known else ""


class Account:
    """The record of which DICOM images were left out or repaired.

    Reasons for leaving images out, as plural nouns, and the `repairs` made to the rest.

    It starts with the `unusable` images, which gave no frame: their series numbers, by reason.
    """

    def __init__(self, unusable: dict[str, list[int]] | None = None, damaged: int = 0) -> None:
        self._unusable, self._damaged = unusable or {}, damaged
        self._reasons: dict[Frame, str] = {}
        self.repairs: list[str] = []

    def leave_out(self, frames: Iterable[Frame], reason: str) -> None:
        """The first reason that a frame gets is the one that stands."""
        for frame in frames:
            self._reasons.setdefault(frame, reason)

    def notes(self, unused: Sequence[Frame] = ()) -> tuple[str, ...]:
        series = defaultdict(list, {reason: [*each] for reason, each in self._unusable.items()})
        for frame in unused:
            series[self._reasons[frame]].append(frame.series_number)
        sentences = [
            f"Left out {counted(len(numbers), 'image')}{of_series(numbers)}: {reason}."
            for reason, numbers in series.items()
        ]
        if self._damaged:
            sentences.append(f"Left out {counted(self._damaged, 'file')}: truncated or damaged.")
        return (*self.repairs, *sentences)
