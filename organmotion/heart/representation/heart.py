"""A patient's heart: its mesh, the scan around it, and its own beat."""

from dataclasses import dataclass

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.meshing.label_map import Organ
from organmotion.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Heart(Organ):
    """A heart as built. `crop` is its image, cut to the heart's own frame.

    `reader` is the hash of the shape model that built the mesh, or None if a user's labels did.
    `beat` is the patient's own motion, if known: the vertices at even phases from the R wave.
    `verdict` is None until it has been judged.
    """

    crop: Image
    reader: str | None
    beat: Array | None = None
    verdict: Verdict | None = None
