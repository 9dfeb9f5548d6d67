"""How far the valve plane descends in a heart that has no scan of its own.

The motion networks move the base too little, and the middle less still. A long-axis plane shows
where base and apex are. Without one, the LV shortens in step with its volume: by a sixth when it
has ejected 60%.
"""

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.heart_labels import LV, RV
from organmotion.heart.representation.heart_grid import HeartGrid
from organmotion.heart.representation.slice_lookup import (
    DISTANCE,
    DISTANCE_UNIT_MM,
    LOOKUP_CHANNELS,
    SHOWN,
)
from organmotion.heart.representation.slice_planes import Planes

# The LV's length goes as this power of its volume.
_LENGTH_POWER = 0.2
# What that rule, and the network's place for the apex, count for, in probes that face along z.
_RULE, _APEX = 20.0, 0.5
_OUTLIER_MM, _ROUNDS, _KNOTS = 3.0, 3, 5


class Descent:
    """Moves base and apex along the axis, and all between them in proportion."""

    def __init__(self, control: HeartGrid) -> None:
        self._control, heights = control, control.probes[:, 2]
        # In a long-axis plane, the RV's outline often runs on into the atrium.
        self._left = left = control.outline != RV - 1
        base, apex = heights[left].quantile(heights.new_tensor([0.04, 0.995]))
        depths = ((control.nodes[:, 2] - base) / (apex - base)).clamp(0, 1)
        self._length, self._shares = float(apex - base), torch.stack([1 - depths, depths], dim=1)
        self._at_probes = control.probe_ties.interpolate(self._shares)[left]
        knots = torch.linspace(0, 1, _KNOTS, device=depths.device)
        self._bands = (1 - (_KNOTS - 1) * (depths[:, None] - knots).abs()).relu()
        self._profile = torch.linalg.pinv(control.probe_ties.interpolate(self._bands)[left])
        self._middle = control.probes[left].mean(dim=0)

    def corrected(self, displacement: Tensor, planes: Planes) -> tuple[Tensor, float]:
        """The nodes' displacement, and the apex's along the axis, which is the breath's."""
        control, left = self._control, self._left
        profile = self._profile @ control.probe_ties.interpolate(displacement)[left, 2]
        displacement = displacement.clone()
        displacement[:, 2] += self._shares @ profile[[0, -1]] - self._bands @ profile
        moves = control.probe_ties.interpolate(displacement)[left]
        ratio = (control.moved_ml(control.jacobians(displacement)) / control.volumes_ml)[LV - 1]
        base, apex = profile[[0, -1]].tolist()
        lacking = self._length * (1 - float(ratio.clamp(0.1, 6)) ** _LENGTH_POWER) - (base - apex)
        prior = moves.new_tensor([[_RULE, -_RULE], [-_RULE, _RULE + _APEX]])
        ends = expected = moves.new_tensor([lacking, 0])
        normals, outline = control.normals[left], control.outline[left]
        slopes = self._at_probes * normals[:, 2:]
        for _ in range(_ROUNDS if planes.steep.any() else 0):
            places = control.probes[left] + moves
            places[:, 2] += self._at_probes @ ends
            steep = planes.look_up(places, outline, normals)[:, LOOKUP_CHANNELS:]
            misses = DISTANCE_UNIT_MM * steep[:, DISTANCE] / (steep[:, SHOWN] + 1e-6)
            weighed = slopes.T * steep[:, SHOWN] / (1 + (misses / _OUTLIER_MM) ** 2)
            pull = prior @ (expected - ends) - weighed @ misses
            ends = ends + torch.linalg.solve(prior + weighed @ slopes, pull)
        change = torch.zeros_like(displacement)
        change[:, 2] = self._shares @ ends
        if not len(planes.layers):
            # No outline holds the width, so what is lost in length is gained in area.
            widening = np.sqrt(1 + lacking / (self._length - base + apex - lacking)) - 1
            change[:, :2] = widening * (control.nodes + displacement - self._middle)[:, :2]
        return displacement + change, apex + float(ends[1])
