"""Registering two images: choose the clouds, optimise, and finish the transform."""

from dataclasses import dataclass

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.images import as_labels
from organmotion.progress import Progress
from organmotion.registration.clouds import Cloud, is_thin, joined, label_clouds
from organmotion.registration.folding import completed
from organmotion.registration.kernels import kernels_for
from organmotion.registration.lungs import find_lungs, is_ct, vessel_cloud
from organmotion.registration.optimise import optimise
from organmotion.registration.recipes import ORGANS, VESSELS

WIDEST_MM, NARROWEST_MM = 2500.0, 10.0


@dataclass(frozen=True, eq=False)
class Scan:
    """What registration needs of an image. `kind` is `label map` or `lung CT`."""

    name: str
    kind: str
    clouds: dict[int, Cloud]
    grid: Grid


@dataclass(frozen=True, eq=False)
class Registration:
    """`left_out` are the labels that only one of the two scans has."""

    transform: Transform
    structures: Cloud
    labels: list[int]
    left_out: list[int]


def _masked(labels: Image, mask: Image) -> Image:
    inside = Image((mask.array > 0).view("u1"), mask.grid).resampled(labels.grid).array > 0.5
    return Image(labels.array * inside, labels.grid)


def prepare(image: Image, mask: Image | None = None, name: str = "image") -> Scan:
    """Turn a mask, label map or lung CT into clouds. `name` starts every message about it."""
    with blaming(name):
        extent = image.grid.spacing * image.grid.size
        if min(image.grid.size) < 2:
            raise InputError("has only one slice; a 3D volume is needed.")
        if not NARROWEST_MM < extent.max() < WIDEST_MM:
            raise InputError(f"is {extent.max():.4g} mm across. Check its voxel spacing.")
        labels = as_labels(image)
        if labels is not None:
            clouds = label_clouds(labels if mask is None else _masked(labels, mask))
            if not clouds:
                raise InputError("is empty." if mask is None else "is empty inside its mask.")
            return Scan(name, "label map", clouds, image.grid)
        if not is_ct(image):
            raise InputError("is neither a mask, a label map nor a lung CT in Hounsfield units.")
        cloud = vessel_cloud(image, find_lungs(image) if mask is None else mask)
        return Scan(name, "lung CT", {1: cloud}, image.grid)


def register(
    fixed: Scan, moving: Scan, device: str = "cpu", progress: Progress | None = None
) -> Registration:
    """The transform that takes each fixed point to its moving position. It folds nowhere."""
    progress = progress or Progress()
    if fixed.kind != moving.kind:
        raise InputError(f"{fixed.name} is a {fixed.kind}, but {moving.name} is a {moving.kind}.")
    theirs = moving.clouds
    # Two plain masks match even if one is drawn in 1 and the other in 255.
    if len(fixed.clouds) == len(theirs) == 1:
        theirs = dict(zip(fixed.clouds, theirs.values(), strict=True))
    labels = sorted(fixed.clouds.keys() & theirs.keys())
    if not labels:
        raise InputError(f"{fixed.name} and {moving.name} have no label in common.")
    pairs = [(fixed.clouds[label], theirs[label]) for label in labels]
    structures = joined([cloud for cloud, _ in pairs])
    recipe = VESSELS if fixed.kind == "lung CT" or is_thin(structures) else ORGANS
    with progress.stage("optimise"):
        transform = optimise(pairs, recipe, kernels_for(device), progress.advance)
        transform = completed(transform, fixed.grid)
    return Registration(transform, structures, labels, sorted(fixed.clouds.keys() ^ theirs.keys()))
