"""Scar in a late-enhancement image: its threshold, its mass, and how far it crosses the wall."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.heart.measures.aha import SEGMENTS, segment_names
from organmotion.heart.measures.wall_faces import ENDOCARDIUM, EPICARDIUM
from organmotion.heart.painting.samples import STEP_MM, Reading

_GRAMS_A_SAMPLE = 1.05 * STEP_MM**3 / 1000
_REMOTE_SEGMENTS, _FEWEST_SAMPLES = 5, 30
_PEAK_PERCENTILE, _ENHANCED_SD, _ENHANCED_SHARE = 99.5, 5, 2 / 3
_LEAST_PATCH_G, _CHORD_STEPS, _LEAST_SEEN = 0.25, 20, 0.5
TOTALS = ("wall_mass_g", "scar_mass_g", "scar_percent", "transmurality_percent")


@dataclass(frozen=True)
class Rule:
    """`method` is fwhm, sd, value or none. `number` is how many SDs, or the value."""

    method: str = "fwhm"
    number: float = 0

    @classmethod
    def parsed(cls, text: str | float) -> "Rule":
        word = str(text).strip().lower()
        if word in ("fwhm", "none"):
            return cls(word)
        if found := re.fullmatch(r"([1-9](?:\.\d+)?)[ -]?sd", word):
            return cls("sd", float(found[1]))
        if re.fullmatch(r"[+-]?(\d{1,30}\.?\d*|\.\d+)(e[+-]?\d\d?)?", word):
            return cls("value", float(word))
        raise InputError(f"There is no threshold {text!r}. Give fwhm, 5sd, a number or none.")

    @property
    def word(self) -> str:
        """What `parsed` takes."""
        return {"sd": f"{self.number:g}sd", "value": str(self.number)}.get(self.method, self.method)

    def __str__(self) -> str:
        return {
            "fwhm": "full width at half maximum, halfway from remote myocardium to the scar's peak",
            "sd": f"{self.number:g} standard deviations above remote myocardium",
            "value": f"values of {self.number:g} or more",
            "none": "none",
        }[self.method]


@dataclass(frozen=True)
class Remote:
    """Healthy myocardium: the median and the robust SD of the darkest segments."""

    level: float
    sd: float

    @classmethod
    def of(cls, reading: Reading) -> "Remote":
        values, segments = reading.values[reading.measured], reading.wall.segments[reading.measured]
        parts = [values[segments == number] for number in range(1, SEGMENTS)]
        parts = sorted((part for part in parts if len(part) >= _FEWEST_SAMPLES), key=np.mean)
        count = max(round(len(parts) * _REMOTE_SEGMENTS / (SEGMENTS - 1)), 1)
        remote = np.concatenate(parts[:count] or [values])
        level = float(np.median(remote))
        return cls(level, float(1.4826 * np.median(np.abs(remote - level))))


def threshold_of(rule: Rule, reading: Reading, remote: Remote, blood: float) -> float | None:
    """None if nothing in the wall stands out from remote myocardium, and comes near to blood."""
    values = np.where(reading.wall.outflow, remote.level, reading.values)[reading.measured]
    peak = float(np.percentile(values, _PEAK_PERCENTILE))
    if rule.method == "sd":
        return remote.level + max(rule.number * remote.sd, 1e-3 * (peak - remote.level), 1e-6)
    least = max(_ENHANCED_SD * remote.sd, _ENHANCED_SHARE * (blood - remote.level))
    return (remote.level + peak) / 2 if peak > remote.level + least else None


def scar_of(reading: Reading, threshold: float | None, is_mask: bool) -> Array:
    """Which samples are scar. In an image, the outflow tract and noise's specks are not."""
    bright = reading.values >= (np.inf if threshold is None else threshold)
    if is_mask:
        return bright
    bright &= ~reading.wall.outflow
    patch = ndimage.label(reading.wall.on_grid(bright))[0][reading.wall.inside]
    return np.asarray(bright & (np.bincount(patch)[patch] * _GRAMS_A_SAMPLE >= _LEAST_PATCH_G))


def _chords(reading: Reading, scar: Array) -> tuple[Array, Array]:
    """Lines from the endocardium to the epicardium: each one's share of scar, and its segment."""
    wall, faces = reading.wall, reading.wall.faces
    starts = faces.spots[faces.faces == ENDOCARDIUM]
    ends = faces.spots[faces.nearest(starts, EPICARDIUM)[1]]
    steps = (np.arange(_CHORD_STEPS)[:, None, None] + 0.5) / _CHORD_STEPS
    voxels = tuple(
        np.rint(wall.grid.to_index(starts + steps * (ends - starts))).astype(int).T[::-1]
    )
    scarred, seen = (wall.on_grid(each)[voxels].sum(axis=1) for each in (scar, reading.seen))
    whole = seen > _CHORD_STEPS / 2
    return scarred[whole] / seen[whole], wall.ventricle.segments((starts + ends)[whole] / 2)


def _measures(seen: Array, scar: Array, shares: Array) -> dict[str, float]:
    """Transmurality is the mean over the chords that meet scar."""
    values = (
        _GRAMS_A_SAMPLE * seen.sum(),
        _GRAMS_A_SAMPLE * scar.sum(),
        100 * scar.sum() / seen.sum(),
        100 * shares[shares > 0].mean() if shares.any() else 0,
    )
    return dict(zip(TOTALS, map(float, values), strict=True))


def scar_measures(
    reading: Reading, scar: Array | None, trusted: bool
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """For the wall that the image shows, and for each segment of which it shows half or more."""
    wall, seen, rows = reading.wall, reading.seen, []
    totals: dict[str, Any] = dict.fromkeys(TOTALS)
    if scar is not None:
        shares, owners = _chords(reading, scar)
        totals |= _measures(seen, scar, shares)
    for number, (segment, name) in enumerate(segment_names(wall.ventricle.oriented), 1):
        own = wall.segments == number
        share = float(seen[own].mean()) if own.any() else 0.0
        row = {"segment": segment, "name": name, "seen_percent": 100 * share if trusted else None}
        row |= dict.fromkeys(("mean_value", *TOTALS))
        if trusted and share >= _LEAST_SEEN:
            row["mean_value"] = float(reading.values[own & seen].mean())
            if scar is not None:
                row |= _measures(seen[own], scar[own], shares[owners == number])
        rows.append(row)
    return totals, rows
