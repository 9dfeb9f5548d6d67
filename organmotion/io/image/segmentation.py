"""Named structures that may overlap, and Slicer's `.seg.nrrd` files, which hold them."""

import colorsys
import gzip
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.image.files import read_layers
from organmotion.io.image.formats import identify
from organmotion.io.limits import HIGHEST_LABEL

Box = tuple[slice, ...]
_NOWHERE = (slice(0, 1),) * 3
_TERMINOLOGY = re.compile(r"TerminologyEntry:[^|]*\|")
_UID = re.compile(r"\d+(\.\d+){2}")


@dataclass(frozen=True, eq=False)
class Segment:
    """One structure. `mask` holds 0 and 1, in a box of its own, and `colour` is RGB from 0 to 1.

    `label` is its value in a label map, or 0 if it has none yet. `key` and `tags` are Slicer's.
    """

    name: str
    mask: Image
    colour: tuple[float, ...] | None = None
    label: int = 0
    key: str = ""
    tags: str = ""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`notes` tell the user, in sentences, what the reader left out."""

    segments: list[Segment]
    notes: tuple[str, ...] = ()


def boxed(grid: Grid, box: Box) -> Grid:
    """The part of a grid, or of its lattice beyond it, that (z, y, x) slices select."""
    size = tuple(each.stop - each.start for each in box[::-1])
    return Grid(size, grid.spacing, grid.to_lps([each.start for each in box[::-1]]), grid.direction)


def box_of(mask: Array) -> Box:
    """The tightest around what is not 0, or else the first voxel."""
    spans = []
    for axis in range(mask.ndim):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        if not len(held := np.flatnonzero(mask.any(axis=others))):
            return _NOWHERE[: mask.ndim]
        spans.append(slice(int(held[0]), int(held[-1]) + 1))
        mask = mask[(slice(None),) * axis + (spans[-1],)]
    return tuple(spans)


def cropped(mask: Image) -> Image:
    box = box_of(mask.array)
    return Image(mask.array[box].astype(np.uint8), boxed(mask.grid, box))


def box_in(grid: Grid, part: Grid) -> Box:
    """The inverse of `boxed`."""
    first = np.rint(grid.to_index(part.origin)).astype(int).tolist()[::-1]
    return tuple(slice(start, start + n) for start, n in zip(first, part.shape, strict=True))


def label_masks(labels: Image) -> dict[int, Image]:
    """Each label above 0, in its own box."""
    return {
        label: Image((labels.array[box] == label).view(np.uint8), boxed(labels.grid, box))
        for label, box in enumerate(ndimage.find_objects(labels.array), 1)
        if box is not None
    }


def is_seg_nrrd(path: Path) -> bool:
    file = identify(path)
    return file.head.startswith(b"NRRD") and b"\nSegment0_" in file.head


def _listed(keys: dict[str, str], layers: list[Image]) -> Iterator[Segment]:
    """Before Slicer 4.11, each segment was a layer of its own."""
    masks, number = [label_masks(layer) for layer in layers], 0
    nothing = Image(np.zeros((1, 1, 1), np.uint8), boxed(layers[0].grid, _NOWHERE))
    while (key := keys.get(f"Segment{number}_ID")) is not None:
        name, colour, layer, label, tags = (
            keys.get(f"Segment{number}_{field}", "")
            for field in ("Name", "Color", "Layer", "LabelValue", "Tags")
        )
        found = masks[int(layer) if layer else min(number, len(layers) - 1)]
        value = int(label) if label else min(found, default=1)
        # Other tags, and keys that are UIDs, may lead back to the patient's DICOM files.
        key = "" if _UID.search(key) else key
        yield Segment(
            name.encode(errors="surrogateescape").decode(errors="replace")
            or key
            or f"Segment {number + 1}",
            found.get(value, nothing),
            tuple(np.array(colour.split(), float).reshape(3).tolist()) if colour else None,
            value,
            key,
            "".join(_TERMINOLOGY.findall(tags)),
        )
        number += 1


def read_seg_nrrd(path: Path) -> Segmentation:
    layers, keys = read_layers(path)
    whole = layers.array if layers.array.dtype.kind != "f" else layers.array.astype(np.int32)
    if whole.max() > HIGHEST_LABEL or (whole is not layers.array and (whole != layers.array).any()):
        raise InputError(f"{path}: its labels must be whole numbers up to {HIGHEST_LABEL:,}.")
    try:
        segments = list(_listed(keys, [Image(each, layers.grid) for each in whole]))
    except (IndexError, ValueError):
        segments = []
    if not segments:
        raise InputError(f"{path}: the list of segments in its header is damaged.")
    return Segmentation(segments)


def label_values(segments: Sequence[Segment]) -> list[int]:
    """Segments keep their labels if those differ, and are otherwise counted."""
    own = [segment.label for segment in segments]
    distinct = len(set(own)) == len(own) and min(own) > 0
    return own if distinct else list(range(1, len(own) + 1))


def layered(segments: Sequence[Segment], grid: Grid) -> tuple[list[Array], list[int]]:
    """Label maps on `grid`, of which the masks are parts, and the first that each fits into."""
    labels, layers, places = label_values(segments), list[Array](), []
    for segment, label in zip(segments, labels, strict=True):
        box, mask = box_in(grid, segment.mask.grid), segment.mask.array.view(bool)
        free = (n for n, layer in enumerate(layers) if not np.logical_and(layer[box], mask).any())
        places.append(next(free, len(layers)))
        if places[-1] == len(layers):
            layers.append(np.zeros(grid.shape, np.min_scalar_type(max(labels))))
        np.copyto(layers[places[-1]][box], label, where=mask)
    return layers, places


def _words(numbers: Sequence[float] | Array, between: str = " ") -> str:
    return between.join(f"{number:.12g}" for number in numbers)


def _segment_keys(segments: Sequence[Segment], places: list[int], grid: Grid) -> Iterator[str]:
    keyed = len({segment.key for segment in segments} - {""}) == len(segments)
    for number, (segment, label) in enumerate(zip(segments, label_values(segments), strict=True)):
        box = box_in(grid, segment.mask.grid)
        fields = {
            "ID": segment.key if keyed else f"Segment_{number + 1}",
            "Name": segment.name,
            "NameAutoGenerated": 0,
            "Color": _words(segment.colour or colorsys.hsv_to_rgb(0.618 * number % 1, 0.6, 0.9)),
            "ColorAutoGenerated": 0,
            "Layer": places[number],
            "LabelValue": label,
            "Extent": _words([end for each in box[::-1] for end in (each.start, each.stop - 1)]),
            "Tags": segment.tags,
        }
        for field, value in fields.items():
            text = re.sub(r"[\0-\x1f]", " ", str(value)).replace("\\", "\\\\")
            yield f"Segment{number}_{field}:={text}"


def _geometry(grid: Grid) -> str:
    """As Slicer states it: the matrix from indices to RAS, and then the extent."""
    to_ras = np.diag([-1, -1, 1]) @ np.column_stack([grid.axes, grid.origin])
    return _words([*to_ras.flat, 0, 0, 0, 1, *(end for n in grid.size for end in (0, n - 1))], ";")


def write_seg_nrrd(path: Path, segments: Sequence[Segment], grid: Grid) -> None:
    """ITK would call the layers a vector, and hold two more copies of them to interleave them."""
    layers, places = layered(segments, grid)
    listed = int(len(layers) > 1)
    header = [
        "NRRD0004",
        f"type: {layers[0].dtype.name}",
        f"dimension: {3 + listed}",
        "space: left-posterior-superior",
        f"sizes: {_words([len(layers)] * listed + list(grid.size))}",
        "space directions: "
        + "none " * listed
        + " ".join(f"({_words(a, ',')})" for a in grid.axes.T),
        "kinds: " + "list " * listed + "domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: ({_words(grid.origin, ',')})",
        *_segment_keys(segments, places, grid),
        "Segmentation_ContainedRepresentationNames:=Binary labelmap|",
        f"Segmentation_ConversionParameters:=Reference image geometry|{_geometry(grid)};|&",
        "Segmentation_MasterRepresentation:=Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset:=0 0 0",
    ]
    try:
        with path.open("wb") as file:
            file.write("\n".join([*header, "\n"]).encode(errors="surrogateescape"))
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as voxels:
                for planes in zip(*layers, strict=True):
                    voxels.write(np.stack(planes, axis=-1).tobytes())
    except OSError:
        raise InputError(f"{path.name}: cannot be written. Is the disk full?") from None
