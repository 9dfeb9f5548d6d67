"""Reading a study's long-axis views beside its stack, and bringing the two into line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.geometry.image import View
from organmotion.geometry.rigid import Rigid
from organmotion.heart.building.breath_holds import Crossings
from organmotion.heart.networks.loader import Networks
from organmotion.heart.reading.observer import GuidedObserver
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.long_axis_planes import is_long_axis
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_planes import Planes

_LARGEST_MISFIT_MM, _LARGEST_OFFSET_MM = 3.8, 22.0
_USUALLY_ASIDE_MM, _MISFIT_A_MM_ASIDE = 4.0, 0.45


@dataclass(frozen=True)
class LongAxes:
    """The `views` that fit, moved into line, and their `planes` at the moment of the stack.

    `offsets` are those of the stack's slices, and `left_out` tells of the views that do not fit.
    """

    views: list[View]
    planes: Planes | None
    offsets: Array
    left_out: list[str]


def _refused(view: View, why: str) -> str:
    """A view that the user gave is an error. One that was found in the study is only left out."""
    if view.given:
        raise InputError(f"{view.name}: {why}.")
    return f"left out {view.name}, which {why}"


def _moved(view: View, shift: Array) -> View:
    return replace(view, cine=replace(view.cine, grid=Rigid(shift=shift).grid(view.cine.grid)))


def read_long_axes(
    views: Sequence[View],
    phase: float,
    heart: Heart,
    outlines: Outlines,
    offsets: Array,
    networks: Networks,
) -> LongAxes:
    """`heart` guides the reading. It was built from the `outlines`, less their `offsets`."""
    crop, left_out = heart.crop.grid, []
    observer = GuidedObserver(heart, networks.live.reader, torch.device(networks.device))
    read: list[tuple[View, Planes]] = []
    for view in views:
        try:
            if is_long_axis(view.cine.grid.normal @ crop.normal):
                read.append((view, observer.observe(view.at(phase)).to("cpu")))
            else:
                left_out.append(_refused(view, "is no long-axis view: it runs across the heart"))
        except UselessSlicesError:
            left_out.append(_refused(view, "does not show the heart where the stack has it"))
    while read:
        crossings = Crossings(outlines, crop, Planes.joined([planes for _, planes in read]))
        slices, own = crossings.offsets(offsets)
        misfits = crossings.misfits_mm(slices, own)
        # A plane that is taken to pass beside the axis would fit a smaller heart too.
        normals = np.array([view.cine.grid.normal for view, _ in read]) @ crop.direction[:, :2]
        misfits += _MISFIT_A_MM_ASIDE * (
            np.abs((normals * own).sum(axis=1)) - _USUALLY_ASIDE_MM
        ).clip(0)
        misfits[np.linalg.norm(own, axis=1) > _LARGEST_OFFSET_MM] = np.inf
        if misfits.max() <= _LARGEST_MISFIT_MM:
            shifts = list(zip(read, np.pad(own, [(0, 0), (0, 1)]), strict=True))
            moved = [_moved(view, -crop.direction @ shift) for (view, _), shift in shifts]
            planes = Planes.joined([planes.without(shift) for (_, planes), shift in shifts])
            return LongAxes(moved, planes, slices, left_out)
        why = "does not fit the stack, as if it were of another patient or another phase"
        left_out.append(_refused(read.pop(int(misfits.argmax()))[0], why))
    return LongAxes([], None, offsets, left_out)
