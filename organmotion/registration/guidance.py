"""From what the user drew or marked to the solver's `Steering`."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.clouds.extract import label_clouds
from organmotion.registration.clouds.prepare import MOST_LABELS, Scan
from organmotion.registration.contours import Masks, paired
from organmotion.registration.solver.steering import Steering

Given = TypeVar("Given")
MOST_GUIDES = 1000
_SLACK_MM = 20.0


def both_or_none(
    name: str, fixed: Given | None, moving: Given | None
) -> tuple[Given, Given] | None:
    if fixed is None and moving is None:
        return None
    if fixed is None or moving is None:
        raise InputError(f"The {name} of one scan need those of the other scan to go with them.")
    return fixed, moving


def _solid(name: str, mask: Image, scan: Scan) -> Cloud:
    cloud = label_clouds(mask)[1]
    if not scan.grid.holds(cloud.points).any():
        raise InputError(f"The structure {name} lies outside {scan.source.name}.")
    return cloud


def _check_guides(guides: tuple[Array, Array], scans: tuple[Scan, Scan]) -> None:
    ours, theirs = guides
    if ours.shape != theirs.shape or ours.shape[1:] != (3,) or not np.isfinite(guides).all():
        raise InputError("The guides must be two (n, 3) lists of equal length.")
    if len(ours) > MOST_GUIDES:
        raise InputError(f"There are {len(ours)} guide pairs; the limit is {MOST_GUIDES}.")
    for points, scan in zip(guides, scans, strict=True):
        if len(outside := np.flatnonzero(~scan.grid.holds(points, _SLACK_MM))):
            raise InputError(
                f"Guide {outside[0] + 1} lies outside {scan.source.name}. Are RAS and LPS mixed up?"
            )


def steering_of(
    scans: tuple[Scan, Scan],
    guides: tuple[Array, Array] | None = None,
    labels: tuple[Masks, Masks] | None = None,
    rigid: Mapping[str, Image] | None = None,
    stiffness: float = 1.0,
) -> Steering:
    """`labels` are matched by name. Each `rigid` mask lies on the fixed scan."""
    if guides is not None:
        _check_guides(guides, scans)
    pairs, rigid = paired(*labels) if labels else {}, rigid or {}
    if (count := max(len(pairs), len(rigid))) > MOST_LABELS:
        raise InputError(f"There are {count} structures; the limit is {MOST_LABELS}.")
    return Steering(
        guides if guides is not None and len(guides[0]) else None,
        [
            (_solid(name, own, scans[0]), _solid(name, other, scans[1]))
            for name, (own, other) in pairs.items()
        ],
        [_solid(name, mask, scans[0]) for name, mask in rigid.items()],
        stiffness,
    )
