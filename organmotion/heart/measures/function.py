"""A heart in many frames, and what is measured on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, RV, STRUCTURES
from organmotion.geometry.mesh import Surfaces
from organmotion.heart.measures.aha import segment_names
from organmotion.heart.measures.strain import STRAINS, Wall
from organmotion.heart.measures.valve_planes import ring_heights
from organmotion.heart.representation.heart import Heart
from organmotion.verdict import Verdict

MYOCARDIUM_G_PER_ML = 1.05
# How the keys of a report's measures end.
MEASURE_UNITS = ("_ml", "_percent", "_g", "_mm")
# The measures that only a long-axis cine supports, by the cavity that it must show.
_ALONG_THE_AXIS = {"longitudinal_strain_percent": LV, "mapse_mm": LV, "tapse_mm": RV}


def withheld(seen_along: Collection[int] = ()) -> dict[str, str]:
    """Why each measure is null, if long-axis cines show only these cavities."""
    return {
        key: f"no long-axis cine shows how far the {'LV' if label == LV else 'RV'}'s base descends"
        for key, label in _ALONG_THE_AXIS.items()
        if label not in seen_along
    }


def volumes_ml(surfaces: Surfaces, points: Array, names: dict[str, int]) -> dict[str, float]:
    return {f"{name}_ml": surfaces.volume_ml(points, label) for name, label in names.items()}


@dataclass(frozen=True, eq=False)
class FrameEvidence:
    """What one observed frame showed, for the verdict. Slices are numbered along its `grid`.

    `shift` is how far the whole heart lay from its scan, in its own frame. `damaged` slices were
    left out. The quality model gives the LV's area in each of the others, from base to apex, and
    the share of the LV that lies beyond the most basal.
    """

    grid: Grid
    shift: Array
    damaged: Sequence[int] = ()
    lv_mm2: Mapping[int, float] = field(default_factory=dict)
    beyond_the_base: float = 0


@dataclass(frozen=True, eq=False)
class Motion:
    """The heart's LPS vertices in each frame, and each frame's time if it is known.

    Strain is measured from the heart as built or, for a `whole_beat`, from end-diastole. Frames
    that were `left_out` lie between their neighbours, and have no measures. Nor has any frame if
    the `verdict` has failed. `evidence` is by the numbers of the frames that images moved.
    `seen_along` are the cavities that a long-axis view showed through a whole beat.
    """

    heart: Heart
    surfaces: Surfaces
    frames: list[Array]
    times_s: list[float | None]
    evidence: Mapping[int, FrameEvidence] = field(default_factory=dict)
    left_out: tuple[int, ...] = ()
    verdict: Verdict = field(default_factory=Verdict)
    whole_beat: bool = False
    seen_along: frozenset[int] = frozenset()

    @property
    def strains(self) -> tuple[str, ...]:
        """The first of STRAINS, which are those that the images support."""
        return STRAINS if LV in self.seen_along else STRAINS[:2]

    @property
    def _unsupported_strain(self) -> dict[str, None]:
        return {f"{name}_strain_percent": None for name in STRAINS[len(self.strains) :]}

    @cached_property
    def lv_ml(self) -> Array:
        return np.array([self.surfaces.volume_ml(points, LV) for points in self.frames])

    @cached_property
    def seen(self) -> list[int]:
        return sorted(set(range(len(self.frames))) - set(self.left_out))

    @property
    def ed(self) -> int:
        return self.seen[self.lv_ml[self.seen].argmax()]

    @property
    def es(self) -> int:
        return self.seen[self.lv_ml[self.seen].argmin()]

    @cached_property
    def wall(self) -> Wall:
        mesh = self.heart.mesh
        if self.whole_beat:
            mesh = mesh.moved_to(self.frames[self.ed])
        return Wall(mesh, self.surfaces, self.heart.crop.grid)

    @cached_property
    def _measured(self) -> list[dict[str, Any]]:
        return [
            volumes_ml(self.surfaces, points, STRUCTURES)
            | self.wall.overall(points)
            | self._unsupported_strain
            for points in self.frames
        ]

    @cached_property
    def measures(self) -> list[dict[str, Any]]:
        return [
            {"frame": number, "time_s": time}
            | (dict.fromkeys(row) if number in self.left_out else self.verdict.vouched(row))
            for number, (row, time) in enumerate(zip(self._measured, self.times_s, strict=True))
        ]

    def findings(self) -> dict[str, Any]:
        counts = {"frames": len(self.frames), "frames_left_out": list(self.left_out)}
        return self.verdict.report() | counts | self.excursions()

    def excursions(self) -> dict[str, Any]:
        """MAPSE and TAPSE, and the reasons for what is `withheld`. Breathing is no part of them."""
        reasons = withheld(self.seen_along)
        found: dict[str, Any] = dict.fromkeys(("mapse_mm", "tapse_mm"))
        if self.seen_along:
            frames, crop = [self.frames[n] for n in self.seen], self.heart.crop.grid
            heights = ring_heights(self.heart.mesh.points, frames, self.surfaces, crop)
            breaths = [[self.evidence[n].shift[2]] for n in self.seen]
            ranges = zip(found, np.ptp(heights - breaths, axis=0).tolist(), strict=True)
            found |= {key: mm for key, mm in ranges if key not in reasons}
        return self.verdict.vouched(found) | {"withheld": reasons}

    def function(self) -> dict[str, Any]:
        """For one whole beat. ED and ES are the frames with the largest and smallest LV."""
        ed, es = self._measured[self.ed], self._measured[self.es]
        results: dict[str, Any] = {"ed_frame": self.ed, "es_frame": self.es}
        for side in ("lv", "rv"):
            full, empty = ed[f"{side}_ml"], es[f"{side}_ml"]
            results |= {f"{side}_edv_ml": full, f"{side}_esv_ml": empty}
            results[f"{side}_stroke_volume_ml"] = full - empty
            results[f"{side}_ef_percent"] = 100 * (1 - empty / full)
        results["lv_mass_g"] = MYOCARDIUM_G_PER_ML * ed["myocardium_ml"]
        results["ed_wall_thickness_mm"] = ed["wall_thickness_mm"]
        results["es_wall_thickness_mm"] = es["wall_thickness_mm"]
        results |= {name: es[name] for name in es if "strain" in name}
        return self.verdict.vouched(results) | {"orientation_known": self.wall.ventricle.oriented}

    def segments(self) -> list[dict[str, Any]]:
        """A row a segment: thickness at ED and ES, and strain at ES."""
        ed, es = (self.wall.by_segment(self.frames[number]) for number in (self.ed, self.es))
        columns = {"ed_wall_thickness_mm": ed["wall_thickness_mm"]}
        columns |= {"es_wall_thickness_mm": es.pop("wall_thickness_mm"), **es}
        return [
            {"segment": number, "name": name}
            | self.verdict.vouched({key: column[n] for key, column in columns.items()})
            | self._unsupported_strain
            for n, (number, name) in enumerate(segment_names(self.wall.ventricle.oriented))
        ]
