"""The device names of a feed whose images or signals all go unused, to show the user."""

import re

_MOST_NAMES = 8
_NEVER_USED_S, _NO_LONGER_USED_S = 0.5, 3.0


class WrongNames:
    """The names of one type of message since the last that was used, which must be `wanted`.

    A name may be a patient's, so none is given away while the wanted messages come too.
    """

    def __init__(self, what: str, wanted: str) -> None:
        self._words = f"wrong name: no {what} is named {wanted}. The feed has "
        self._names: list[str] = []
        self._first = self._last = 0.0
        self._ever_used = False

    def used(self) -> None:
        self._names, self._ever_used = [], True

    def skipped(self, name: str, now: float) -> None:
        self._first, self._last = self._first if self._names else now, now
        # In a pattern, ? stands for any letter, so what is shown can be typed.
        shown = re.sub(r'[^ -~]|"', "?", name)
        if shown not in self._names and len(self._names) <= _MOST_NAMES:
            self._names.append(shown)

    def words(self, now: float) -> str:
        """A sentence for the user; empty while nothing is known to be wrong."""
        lasting = self._last - self._first > _NO_LONGER_USED_S
        if not self._names or not (
            lasting if self._ever_used else now - self._first > _NEVER_USED_S
        ):
            return ""
        names = ", ".join(f'"{name}"' for name in self._names[:_MOST_NAMES])
        return self._words + names + " and others" * (len(self._names) > _MOST_NAMES) + "."
