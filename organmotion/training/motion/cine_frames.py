"""The frames between ED and ES, which no expert labels: as a patient's real cine shows them."""

from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Cine, Image
from organmotion.heart.networks.unet import SliceUNet
from organmotion.heart.representation.crop import cropped
from organmotion.heart.representation.outlines import Outlines

# When to look, as a share of systole or of diastole, and how far the heart has then emptied.
_SYSTOLE, _DIASTOLE = {0.3: 0.35, 0.55: 0.75}, {0.2: 0.7, 0.6: 0.25}
_LEAST_IN_VIEW = 0.98


@dataclass(frozen=True)
class CineFrame:
    """`trusted` says which of the (slices, 3) `outlines` the cine holds whole.

    `share` is how far the LV has gone from ED to ES.
    """

    outlines: Outlines
    trusted: Array
    share: float


def _moments(cine: Cine, images: tuple[Image, ...]) -> dict[int, float]:
    """Frame numbers, with the usual share at each. ED and ES are found by their pixels."""
    ed, es = (
        np.abs(cine.array - image.resampled(cine.grid).array).sum(axis=(1, 2, 3)).argmin()
        for image in images
    )
    count = len(cine)
    return {
        round(start + when * ((end - start) % count)) % count: share
        for start, end, moments in ((ed, es, _SYSTOLE), (es, ed, _DIASTOLE))
        for when, share in moments.items()
    }


def cine_frames(
    cine: Cine, images: tuple[Image, ...], labelled: list[Outlines], crop: Grid, unet: SliceUNet
) -> list[CineFrame]:
    """The cine may be cropped. A blend of the ED and ES `images` then stands in around it."""
    in_view = cine.grid.holds(crop.points())
    heart = np.maximum(*(outlines.shares for outlines in labelled))
    held = (heart * in_view[:, None]).sum(axis=(2, 3)) >= _LEAST_IN_VIEW * heart.sum(axis=(2, 3))
    trusted = held & (in_view.sum(axis=(1, 2)) > 0)[:, None]
    (ed, es), frames = (cropped(image, crop) for image in images), []

    def area(outlines: Outlines) -> float:
        return float(outlines.shares[trusted[:, LV - 1], LV - 1].sum())

    full, empty = map(area, labelled)
    for number, usual in _moments(cine, images).items() if full > empty else ():
        seen = cropped(cine.frames()[number].as_stack(), crop)
        pixels = np.where(in_view, seen, ed + np.float32(usual) * (es - ed))
        outlines = Outlines.from_classes(unet.read(pixels)[0])
        share = float(np.clip((full - area(outlines)) / (full - empty), 0.02, 0.98))
        frames.append(CineFrame(outlines, trusted, share))
    return sorted(frames, key=lambda frame: frame.share)
