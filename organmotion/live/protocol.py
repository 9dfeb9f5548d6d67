"""All that a live run knows of an organ. Each kind of organ implements it.

Positions are in LPS mm, in the coordinates of the scan from which the organ was built.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import Surfaces
from organmotion.geometry.rigid import Rigid
from organmotion.meshing.label_map import Organ
from organmotion.verdict import Verdict

# What a tracker reads from one image. A live run only keeps it, and hands it back.
Observation = TypeVar("Observation")


@dataclass(frozen=True, eq=False)
class Estimate:
    """The organ's vertices at one moment, and what they rest on.

    `shift` is how far breathing has carried the organ; it is not known along `blind`, a unit
    vector. It and `misfit_mm` are None without slices. `planes` is how many slices were weighed,
    and `unseen` the labels of which neither they nor a signal tell.

    An organ that `has_field` gives its `field`, which takes (n, 3) points of its scan to where they
    are now, and to the uncertainty of each in mm.
    """

    points: Array
    shift: Array | None = None
    blind: Array | None = None
    misfit_mm: float | None = None
    planes: int = 0
    unseen: frozenset[int] = frozenset()
    field: Callable[[Array], tuple[Array, Array]] | None = None


@dataclass(frozen=True)
class Localised:
    """Where a localiser shows the patient. `match` is its `slices`' correlation with the scan.

    `points` are the mesh's vertices at that moment, if the organ's own motion was fitted too.
    """

    alignment: Rigid
    match: float
    slices: list[Image]
    points: Array | None = None


class FeedFitter(Protocol[Observation]):
    """Fits an organ to one feed, from one alignment to the next, and remembers what it needs."""

    def observe(self, image: Image) -> Observation:
        """Read one or more parallel slices. Raises `UselessSlicesError` to refuse them."""

    def fit(
        self,
        weighted: Sequence[tuple[Observation, float]],
        signals: Mapping[str, float],
        new: Observation | None,
    ) -> Estimate:
        """Fit the recent observations, oldest first, each with its weight, and the signals.

        `new` is the one that has just come, or None if only a signal has. A fit that raises leaves
        no trace: `UselessSlicesError` refuses the slices, and any other `InputError` the signals.
        """


class OrganTracker(Protocol):
    """An organ as built, ready to follow any number of feeds."""

    @property
    def name(self) -> str:
        """What messages call it, such as `heart`."""

    @property
    def organ(self) -> Organ:
        """Its mesh at rest, which may be empty, and its scan's grid."""

    @property
    def centre(self) -> Array:
        """The point at which an alignment's shift is measured."""

    @property
    def surfaces(self) -> Surfaces:
        """Of the mesh, by label. They give the volumes."""

    @property
    def wall(self) -> Array:
        """The triangles of those surfaces that a tool can touch."""

    @property
    def structures(self) -> Mapping[str, int]:
        """Each label by its name in lower case, in the order of the measures' columns."""

    @property
    def signals(self) -> Sequence[str]:
        """The names of the signals that move it."""

    @property
    def verdict(self) -> Verdict:
        """On the organ as built. If it has failed, volumes are withheld."""

    @property
    def device(self) -> str:
        """Where it computes."""

    def settings(self) -> dict[str, Any]:
        """For the report: what else decides the results."""

    def prepare(self) -> None:
        """Do now what would make some later update slow."""

    def check_signal(self, name: str, value: float) -> None:
        """Raises `InputError` for a value that cannot move this organ."""

    def start_feed(self) -> FeedFitter[Any]:
        """A fitter that has seen nothing yet."""

    def localise(self, images: Sequence[Image]) -> Localised:
        """Find the organ in images in the feed's coordinates. Raises `InputError` if it cannot."""

    def alignment_picture(self, found: Localised) -> Array:
        """(y, x, 3) colours from 0 to 255: the organ as built, on the localiser's slices."""
