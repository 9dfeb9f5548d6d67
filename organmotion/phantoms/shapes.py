"""A four-legged shape that bends, twists or inflates by a known map, in a unit box."""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.lattice import Lattice
from organmotion.geometry.marching import march

MOTIONS = ("bend", "twist", "inflate")


def _creature(seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    limbs: list[tuple[tuple[float, ...], tuple[float, ...], float]]
    limbs = [((-0.25, 0, 0), (0.25, 0, 0), 0.09), ((0.25, 0, 0), (0.38, 0, 0.17), 0.06)]
    limbs += [((x, 0.6 * y, 0), (x, y, -0.25), 0.04) for x in (-0.22, 0.18) for y in (-0.11, 0.11)]
    lattice = Lattice.within(np.full(3, -0.55), np.full(3, 0.55), 0.025, lambda p: p[:, 0] < 1)
    distances = []
    for start, end, radius in limbs:
        along, offsets = np.subtract(end, start) + rng.normal(0, 0.025, 3), lattice.points - start
        nearest = np.clip(offsets @ along / (along @ along), 0, 1)[:, None] * along
        distances.append(np.linalg.norm(offsets - nearest, axis=1) - radius * rng.uniform(0.9, 1.2))
    inside = np.min(distances, axis=0)
    mesh = march(lattice, np.column_stack([-inside, inside]))
    used, triangles = np.unique(mesh.surfaces().triangles, return_inverse=True)
    return mesh.points[used], triangles.reshape(-1, 3)


def _moved(points: Array, motion: str, amount: float) -> Array:
    x, y, z = points.T
    if motion == "bend":
        curvature = 2.2 * amount + 1e-6
        arm = 1 / curvature - y
        x, y = arm * np.sin(curvature * x), 1 / curvature - arm * np.cos(curvature * x)
    elif motion == "twist":
        turned = (y + 1j * z) * np.exp(2.5j * amount * x)
        y, z = turned.real, turned.imag
    else:
        swelling = 1 + 0.8 * amount * np.exp(-((x / 0.25) ** 2))
        x, y, z = x * (1 + 0.1 * amount), y * swelling, z * swelling
    return np.column_stack([x, y, z])


def shape_sequence(motion: str, seed: int, frames: int = 12) -> tuple[list[Array], Array]:
    """Each frame's vertices, and the triangles that they share."""
    points, triangles = _creature(seed)
    return [_moved(points, motion, amount) for amount in np.linspace(0, 1, frames)], triangles
