"""`organmotion train sequence`: one shape and its motion, from unmatched surfaces."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.lattice import Lattice
from organmotion.geometry.marching import along, crossings, march
from organmotion.geometry.mesh import TetMesh, sample_triangles
from organmotion.heart.networks.sequence_network import SequenceNetwork, SequenceSettings
from organmotion.io.meshes import write_frames
from organmotion.io.results.json_csv import write_report
from organmotion.io.surfaces import Surface, read_surface
from organmotion.progress import Progress
from organmotion.training.engine.loop import Task
from organmotion.training.engine.nearest import nearest
from organmotion.training.engine.trainer import Run, training

STRICT, RELAXED = 0.025, 0.05
_POINTS, _TRUE_POINTS, _FRAMES_A_STEP = 700, 20_000, 2
_RIGIDITY_WEIGHT = 0.004
# The frames join in order, over this share of the steps.
_JOINING = 0.5


class _Fit:
    """The surfaces are in the unit box."""

    def __init__(self, surfaces: list[Surface], settings: SequenceSettings, device: str) -> None:
        first, self.cell = surfaces[0], 1 / settings.cells
        low, high = first.points.min(axis=0), first.points.max(axis=0)

        def near(points: Array) -> Array:
            return first.distances(points) < 2 * self.cell

        self.lattice = Lattice.within(low - 2 * self.cell, high + 2 * self.cell, self.cell, near)
        start = torch.tensor(first.distances(self.lattice.points) / self.cell, dtype=torch.float32)
        self.network = SequenceNetwork(settings, start).to(device)
        self._points = self.network.distances.new_tensor(self.lattice.points)
        self._edges = torch.from_numpy(self.lattice.edges()).to(device)
        rng = np.random.default_rng(0)
        self._truths = [
            sample_triangles(s.points, s.triangles, _TRUE_POINTS, rng)[0] for s in surfaces
        ]
        self._trees = [KDTree(points) for points in self._truths]

    def _class_distances(self) -> Tensor:
        return torch.stack([-self.network.distances, self.network.distances], dim=1)

    def _surface(self) -> Tensor:
        """Where marching tetrahedra cuts the lattice."""
        distances = self._class_distances()
        owner = distances.argmin(dim=1)
        cut = self._edges[owner[self._edges].sum(dim=1) == 1]
        return along(self.network.vertices(self._points), cut, crossings(distances, owner, cut))

    def _chamfer(self, points: Tensor, frame: int, rng: np.random.Generator) -> Tensor:
        true = self._truths[frame]
        partners = points.new_tensor(true[self._trees[frame].query(points.detach().cpu())[1]])
        some = points.new_tensor(rng.choice(true, _POINTS))
        inward = points[nearest(some, points)] - some
        return 0.5 * inward.square().sum(dim=1).mean() + (points - partners).square().sum(1).mean()

    def loss(self, rng: np.random.Generator, share_done: float) -> Tensor:
        """Chamfer, and a weak preference for motion that keeps short distances."""
        surface, count = self._surface(), len(self._truths)
        newest = min(1 + int(share_done / _JOINING * (count - 1)), count - 1)
        loss = 1000 * self._chamfer(surface, 0, rng)
        for frame in [newest, *rng.integers(1, newest + 1, _FRAMES_A_STEP - 1)]:
            points = surface[rng.integers(len(surface), size=_POINTS)].detach()
            steps = 0.03 * torch.nn.functional.normalize(torch.randn_like(points[::2]))
            both = torch.cat([points, points[::2] + steps])
            moved = self.network(both, torch.full((len(both),), frame, device=both.device))
            stretch = (moved[_POINTS:] - moved[:_POINTS:2]).norm(dim=1) / 0.03 - 1
            rigidity = _RIGIDITY_WEIGHT * stretch.square().mean()
            loss = loss + 1000 * (self._chamfer(moved[:_POINTS], frame, rng) + rigidity)
        return loss

    @torch.no_grad()
    def move(self, points: Array, frame: int) -> Array:
        frames = torch.full((len(points),), frame, device=self._points.device)
        return self.network(self._points.new_tensor(points), frames).cpu().numpy()

    @torch.no_grad()
    def mesh(self) -> TetMesh:
        points = self.network.vertices(self._points).cpu().numpy().astype(float)
        distances = self._class_distances().cpu().numpy()
        return march(replace(self.lattice, points=points), distances, one_piece=False)


def _scores(fit: _Fit, surfaces: list[Surface]) -> dict[str, float]:
    """Known only if the meshes share their triangles, so that their vertices correspond."""
    first = surfaces[0]
    if not all(np.array_equal(surface.triangles, first.triangles) for surface in surfaces):
        return {}
    misses = [fit.move(first.points, n) - surfaces[n].points for n in range(1, len(surfaces))]
    errors = np.linalg.norm(misses, axis=-1)
    return {
        "end_point_error": float(errors.mean()),
        "acc_s": 100 * float(np.mean(errors < STRICT)),
        "acc_r": 100 * float(np.mean(errors < RELAXED)),
    }


def train_sequence(files: Sequence[Path], run: Run, progress: Progress) -> dict[str, Any]:
    """Write the model, and the tetrahedra in every frame, in the meshes' own coordinates."""
    if len(files) < 2:
        raise InputError(f"{files[0]}: a sequence needs at least two meshes.")
    if run.start_from:
        raise InputError("A sequence model holds one shape, so it cannot start from another.")
    with training(run, "train sequence", progress, files) as trainer:
        trainer.choose("sequence")
        settings = trainer.settings(SequenceSettings, frames=len(files))
        with progress.stage("read"):
            surfaces = [read_surface(path) for path in files]
            points = np.concatenate([surface.points for surface in surfaces])
            centre, side = (points.min(0) + points.max(0)) / 2, float(np.ptp(points, axis=0).max())
            surfaces = [Surface((s.points - centre) / side, s.triangles) for s in surfaces]
            torch.manual_seed(run.seed)
            fit = _Fit(surfaces, replace(settings, frames=len(files)), run.device)
        if not (fit.network.distances < 0).any():
            raise InputError(f"{files[0]}: is too thin for {settings.cells} cells across the box.")
        trainer.depends_on([points])
        # The loss samples the present surface, so all that can be drawn ahead is its generator.
        trainer.fit("joint", Task(fit.network, copy, lambda rng: fit.loss(rng, trainer.share_done)))
        if (folder := trainer.folder) is None:
            return {}

        mesh = fit.mesh()
        frames = [fit.move(mesh.points, number) * side + centre for number in range(len(files))]
        write_frames(folder, mesh, frames)
        scores, box = _scores(fit, surfaces), {"centre": centre.tolist(), "side": side}
        facts = {"scores": scores, "scored_on": "On its own sequence, in the unit box.", "box": box}
        trainer.save(settings, fit.network, cases=len(files), **facts)
        return write_report(folder, scores, {"box": box}, run.device, progress.seconds)
