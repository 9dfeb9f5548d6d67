"""Moving what lies on voxels: images, doses and structures."""

from dataclasses import dataclass
from pathlib import Path

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.files import is_dicom
from organmotion.io.image import segmentation
from organmotion.io.image.segmentation import Segmentation
from organmotion.io.images import read_image, write_image
from organmotion.io.segments import read_segmentation
from organmotion.io.warping import Warping, check_choices
from organmotion.registration.warp.chain import Chain
from organmotion.registration.warp.segments import warp_segments

_VOLUME_CHANGE = 0.2


@dataclass(frozen=True)
class Volume:
    """What is to be moved, and the `kind` that it is taken for. `name` is its file's."""

    held: Image | Segmentation
    kind: str = "auto"
    name: str = ""


def read_volume(path: Path, moving: Grid | None, kind: str) -> Volume:
    """`moving` is the scan that contours were drawn on."""
    check_choices(kind, "auto")
    if is_dicom(path):
        from organmotion.io.dicom import doses, objects

        match objects.find_object(path):
            case "RTDOSE", file if kind != "ct" and kind != "labels":
                return Volume(doses.read_dose(path, file, any_unit=kind == "image"), "dose")
            case modality, _ if modality == "RTDOSE" or kind not in ("auto", "labels"):
                raise InputError(f"{path}: is an {modality} file, which cannot be moved as {kind}.")
    found = read_segmentation(path, moving) if kind in ("auto", "labels") else None
    return Volume(found or read_image(path), kind, path.name)


def _segments(found: Segmentation, chain: Chain, fixed: Grid, interpolation: str) -> Segmentation:
    how = "nearest" if interpolation == "auto" else interpolation
    moved = list(warp_segments(found.segments, chain.to_itk(fixed), fixed, how))
    notes = [f"Moved {len(moved)} segment(s), with {how} interpolation.", *chain.notes]
    empty, changed = [], []
    for old, new in zip(found.segments, moved, strict=True):
        before, after = old.mask.label_ml(1), new.mask.label_ml(1)
        if not after:
            empty.append(old.name)
        elif abs(after - before) > _VOLUME_CHANGE * before:
            changed.append(f"{old.name} ({before:.2f} to {after:.2f} mL)")
    if empty:
        notes.append(f"Empty on the reference: {', '.join(empty)}.")
    if changed:
        notes.append(f"Volume changed by over {_VOLUME_CHANGE:.0%}: {', '.join(changed)}.")
    return Segmentation(moved, tuple(notes))


def warp_volume(
    volume: Volume, chain: Chain, fixed: Grid, interpolation: str
) -> Image | Segmentation:
    """Resampled once, onto `fixed`. The result's `notes` say how."""
    check_choices(volume.kind, interpolation)
    if isinstance(image := volume.held, Segmentation):
        return _segments(image, chain, fixed, interpolation)
    warping = Warping.of(image, volume.name, volume.kind, interpolation)
    warped = warping.apply(image, chain.to_itk(fixed), fixed).array
    notes = [f"{warping} --kind and --interpolation overrule this.", *chain.notes]
    if warped.min() == warped.max() and image.array.min() < image.array.max():
        notes.append("The result is blank: nothing in the input lands on the reference.")
    return Image(warped, fixed, tuple(notes))


def write_volume(path: Path, warped: Image | Segmentation, fixed: Grid) -> list[str]:
    """Only NRRD keeps segments as such. Returns what the user should know of any other file."""
    if isinstance(warped, Image):
        write_image(path, warped.array, fixed)
    elif path.suffix.lower() == ".nrrd":
        segmentation.write_seg_nrrd(path, warped.segments, fixed)
    else:
        labels, *others = segmentation.layered(warped.segments, fixed)[0]
        if others:
            raise InputError(f"{path.name}: cannot hold segments that overlap. Use .seg.nrrd.")
        write_image(path, labels, fixed)
        values = zip(segmentation.label_values(warped.segments), warped.segments, strict=True)
        return ["Labels: " + ", ".join(f"{value} {each.name}" for value, each in values) + "."]
    return []
