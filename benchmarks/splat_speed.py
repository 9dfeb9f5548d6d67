"""The paper's appendix C: rasterising a cloud of 15 labels onto 128³ voxels."""

import numpy as np
import torch
from scipy.spatial import KDTree

from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.gpu import TorchKernels

from common import row, timed_call

LABELS, SIDE = 15, 128


def by_kernels(kernels, clouds):
    empty = kernels.put(np.zeros((SIDE,) * 3))
    parts = [(kernels.put(cloud), kernels.put(np.ones(len(cloud)))) for cloud in clouds]
    return lambda: [kernels.get(kernels.splat(*part, empty)[0, 0]) for part in parts]


def by_tree(clouds):
    """The nearest point of each voxel, as scattered interpolation needs."""
    voxels = np.indices((SIDE,) * 3).reshape(3, -1).T
    return lambda: KDTree(np.concatenate(clouds)).query(voxels, distance_upper_bound=3, workers=-1)


if __name__ == "__main__":
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    row("Points", "numba, ms", *(f"torch on {device}, ms" for device in devices), "k-d tree, ms")
    for count in (6_000, 60_000, 600_000):
        clouds = np.random.default_rng(0).uniform(2, SIDE - 3, (LABELS, count // LABELS, 3))
        calls = [by_kernels(kernels, clouds) for kernels in (cpu, *map(TorchKernels, devices))]
        row(
            f"{count:,}",
            *(1000 * timed_call(call) for call in calls),
            1000 * timed_call(by_tree(clouds), 1),
        )
