"""A heart followed over many frames, and what is measured on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, STRUCTURES
from organmotion.geometry.image import Cine
from organmotion.geometry.mesh import Surfaces
from organmotion.heart.crop import cropped
from organmotion.heart.locate import check_stack, locate
from organmotion.heart.shape import Heart
from organmotion.heart.shape_network import ShapeNetwork
from organmotion.heart.tracker import Tracker

MYOCARDIUM_G_PER_ML = 1.05


def volumes_ml(surfaces: Surfaces, points: Array) -> dict[str, float]:
    return {f"{name}_ml": surfaces.volume_ml(points, label) for name, label in STRUCTURES.items()}


@dataclass(frozen=True, eq=False)
class Motion:
    """The heart's LPS vertices in each frame, and each frame's time if it is known."""

    heart: Heart
    surfaces: Surfaces
    frames: list[Array]
    times_s: list[float | None]

    @cached_property
    def measures(self) -> list[dict[str, Any]]:
        return [
            {"frame": number, "time_s": time, **volumes_ml(self.surfaces, points)}
            for number, (points, time) in enumerate(zip(self.frames, self.times_s, strict=True))
        ]

    def function(self) -> dict[str, Any]:
        """For one whole beat. ED and ES are the frames with the largest and smallest LV."""
        curve = [row["lv_ml"] for row in self.measures]
        ed, es = self.measures[np.argmax(curve)], self.measures[np.argmin(curve)]
        results = {"ed_frame": ed["frame"], "es_frame": es["frame"]}
        for side in ("lv", "rv"):
            full, empty = ed[f"{side}_ml"], es[f"{side}_ml"]
            results |= {f"{side}_edv_ml": full, f"{side}_esv_ml": empty}
            results[f"{side}_ef_percent"] = 100 * (1 - empty / full)
        return results | {"lv_mass_g": MYOCARDIUM_G_PER_ML * ed["myocardium_ml"]}


def follow(
    tracker: Tracker,
    observations: Sequence[tuple[str, Cine]],
    slices: list[int] | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Motion:
    """Track every frame of each named observation, in order."""
    total = sum(len(cine) for _, cine in observations)
    frames: list[Array] = []
    for name, cine in observations:
        shown = False
        for number, image in enumerate(cine.frames()):
            with blaming(name if len(cine) == 1 else f"{name}, frame {number}"):
                planes = tracker.observe(image, slices)
                frames.append(tracker.step(planes))
            shown |= bool(planes.present.any())
            advance(len(frames) / total)
        if not shown:
            raise InputError(f"{name}: no heart found in the observed slices.")
    # Separate files share no clock.
    times = observations[0][1].times_s if len(observations) == 1 else None
    known = [None] * total if times is None else times.tolist()
    return Motion(tracker.heart, tracker.surfaces, frames, known)


def fullest_frame(cine: Cine, network: ShapeNetwork) -> int:
    """End-diastole: where the LV cavity is widest in the middle slices."""
    stacks = [frame.as_stack() for frame in cine.frames()]
    check_stack(stacks[0])
    crop = locate(stacks[0], network)
    areas = network.unet.read(cropped(stacks[0], crop))[0][:, LV].sum(axis=(1, 2))
    middle = crop.slice(int(np.searchsorted(np.cumsum(areas), areas.sum() / 2)))
    pixels = np.concatenate([cropped(stack, middle) for stack in stacks])
    shares = network.unet.read(pixels, linked=np.zeros(len(pixels), bool))[0]
    return int(shares[:, LV].sum(axis=(1, 2)).argmax())
