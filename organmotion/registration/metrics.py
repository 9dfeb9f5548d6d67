"""How good a transform is."""

from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.text.landmarks import Landmarks
from organmotion.registration.clouds.cloud import Cloud


def landmark_errors(transform: Transform, fixed: Array, moving: Array) -> Array:
    return np.linalg.norm(transform(fixed) - moving, axis=1)


def _summary(errors: Array) -> dict[str, float]:
    values = {
        "mean": errors.mean(),
        "median": np.median(errors),
        "sd": errors.std(),
        "max": errors.max(),
    }
    return {name: float(value) for name, value in values.items()}


def landmark_scores(transform: Transform, landmarks: tuple[Landmarks, Landmarks]) -> dict[str, Any]:
    fixed, moving = (each.points for each in landmarks)
    errors = landmark_errors(transform, fixed, moving)
    worst = int(errors.argmax())
    return {
        "tre_mm": _summary(errors),
        "tre_before_mm": _summary(np.linalg.norm(fixed - moving, axis=1)),
        "worst_landmark": {"number": worst + 1, "name": landmarks[0].names[worst]},
        "landmark_errors_mm": errors.round(3).tolist(),
    }


def folding(transform: Transform, structures: Cloud, samples: int = 30_000) -> float:
    """The share of the structures' convex hull where the Jacobian determinant is 0 or less."""
    rng = np.random.default_rng(0)
    # Each point stands for a small body, which also keeps the hull of a flat cloud solid.
    points = structures.pooled(4).points
    corners = points + rng.uniform(-2, 2, (4, *points.shape))
    hull = ConvexHull(corners.reshape(-1, 3))
    tets = np.insert(hull.points[hull.simplices], 0, hull.points.mean(axis=0), axis=1)
    volumes = np.abs(np.linalg.det(tets[:, 1:] - tets[:, :1]))
    chosen = tets[rng.choice(len(tets), samples, p=volumes / volumes.sum())]
    inside = np.einsum("ij,ijk->ik", rng.dirichlet(np.ones(4), samples), chosen)
    return float(np.mean(np.linalg.det(transform.jacobians(inside)) <= 0))


def jacobian_range(transform: Transform, points: Array) -> dict[str, float]:
    values = np.percentile(np.linalg.det(transform.jacobians(points)), (0, 1, 99, 100))
    return dict(zip(("min", "p1", "p99", "max"), values.tolist(), strict=True))


def lung_volumes(transform: Transform, lungs: Image) -> dict[str, dict[str, float]]:
    """Of each lung of the fixed scan: its volume there, and where the transform takes it."""
    points = lungs.points_where(lungs.array > 0)
    step = len(points) // 30_000 + 1
    points = points[::step]
    ratios = np.linalg.det(transform.jacobians(points))
    counts, edges = np.histogram(points[:, 0], 15)
    gap = 5 + int(counts[5:10].argmin())
    right = points[:, 0] < edges[gap : gap + 2].mean()
    two = counts[gap] < 0.6 * min(counts[:gap].max(), counts[gap:].max())
    parts = {"right": ratios[right], "left": ratios[~right]} if two else {"lung": ratios}
    each_ml = step * lungs.grid.voxel_ml
    return {
        name: {
            "fixed_ml": len(part) * each_ml,
            "moving_ml": float(part.sum() * each_ml),
            "change_percent": float(100 * (part.mean() - 1)),
        }
        for name, part in parts.items()
    }


def dice(first: Array, second: Array) -> float:
    both = np.count_nonzero(first & second)
    return float(2 * both / max(int(np.count_nonzero(first) + np.count_nonzero(second)), 1))
