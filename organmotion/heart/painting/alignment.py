"""Laying a heart over another image of it."""

from dataclasses import dataclass

from organmotion.geometry.image import Image
from organmotion.heart.painting.samples import PointMap, WallSamples
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.label_picture import label_picture
from organmotion.progress import Progress
from organmotion.registration.clouds.prepare import ScanInput, prepare_pair
from organmotion.registration.register import register
from organmotion.verdict import Verdict

_BY_SHAPES = "the heart has no cine MRI of its own, so it was aligned by its shapes"


@dataclass(frozen=True, eq=False)
class Alignment:
    """`mapping` takes points of the heart to the image. `how` is images, shapes or none."""

    mapping: PointMap
    how: str
    verdict: Verdict


def as_placed(why: str) -> Alignment:
    warning = f"the image was taken as it is placed, and its position was not checked, {why}"
    return Alignment(lambda points: points, "none", Verdict(warnings=(warning,)))


def aligned(
    heart: Heart, wall: WallSamples, scan: tuple[str, Image], progress: Progress
) -> Alignment:
    name, image = scan
    own = Image(label_picture(heart), heart.crop.grid) if heart.by_shape else heart.crop
    pair = prepare_pair(ScanInput(own, name="the heart"), ScanInput(image, name=name), "edges")
    found = register(*pair, progress=progress)
    reasons = tuple(f"the alignment failed, as {reason}" for reason in found.verdict.reasons)
    verdict = Verdict(reasons, warnings=(_BY_SHAPES,) * heart.by_shape)
    return Alignment(found.transform, "shapes" if heart.by_shape else "images", verdict)
