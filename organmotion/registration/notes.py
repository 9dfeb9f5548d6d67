"""What the readers left out of the inputs or resampled, for the user to see."""

from collections.abc import Iterable
from pathlib import Path

from organmotion.geometry.image import Image


def input_notes(inputs: Iterable[tuple[Path | str | None, object]]) -> list[str]:
    """Each image's notes, after its name. Folders are left off, since reports are passed on."""
    return [
        f"{Path(name).absolute().name}: {note}"
        for name, image in inputs
        if name is not None and isinstance(image, Image)
        for note in image.notes
    ]
