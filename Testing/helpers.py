"""Small things that many tests build."""

import csv
import json
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.images import write_image
from organmotion.io.text.landmarks import Landmarks, write_landmarks


def command(*arguments):
    """Run `organmotion` as a user does."""
    words = [sys.executable, "-m", "organmotion", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def succeeds(*arguments, out):
    """Run a command, and return its report if it writes one."""
    done = command(*arguments, "--out", out)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads((out / "report.json").read_text()) if out.is_dir() else None


def saved(path, image):
    write_image(path, image.array, image.grid)
    return path


def saved_points(path, points):
    write_landmarks(path, Landmarks([f"P{n}" for n in range(len(points))], points))
    return path


def oblique_grid(seed, size=(12, 10, 8)):
    rng = np.random.default_rng(seed)
    direction = Rotation.random(random_state=seed).as_matrix() * rng.choice([-1, 1], 3)
    return Grid(size, rng.uniform(0.7, 4, 3), rng.normal(0, 80, 3), direction)


def reordered(image, order, flips):
    """The same image in space, with its x, y and z axes stored in another order and sense."""
    grid, flips = image.grid, np.array(flips)
    array = np.flip(image.array, [2 - axis for axis in np.flatnonzero(flips)])
    array = array.transpose([2 - axis for axis in order[::-1]])
    direction = (grid.direction * np.where(flips, -1, 1))[:, order]
    other = Grid.centred(grid.centre, array.shape[::-1], grid.spacing[list(order)], direction)
    return Image(np.ascontiguousarray(array), other)


def carried(image, rotation, shift):
    """The image, as if the patient had been turned about the origin and then moved."""
    grid = image.grid
    moved = Grid(grid.size, grid.spacing, rotation @ grid.origin + shift, rotation @ grid.direction)
    return Image(image.array, moved)


def blobs(centres, radii, grid=None):
    """A label map of ellipsoids, numbered from 1."""
    grid = grid or Grid.centred((0, 0, 0), (80, 70, 50), (2.5, 2.5, 3.5))
    points, array = grid.points(), np.zeros(grid.shape, np.uint8)
    for label, (centre, radius) in enumerate(zip(centres, radii, strict=True), 1):
        array[np.linalg.norm((points - centre) / radius, axis=-1) < 1] = label
    return Image(array, grid)


def two_abdomens():
    """Three organs each, and a fourth in the first alone."""
    first = blobs(
        [(-35, 0, 10), (45, 15, 10), (25, -30, -35), (-40, 40, -55)],
        [(45, 40, 35), (22, 25, 30), (25, 14, 14), (12, 12, 12)],
    )
    second = blobs(
        [(-25, 10, 20), (55, 15, 5), (25, -20, -40)], [(38, 46, 42), (18, 30, 24), (18, 18, 16)]
    )
    return first, second


def pieces(mesh):
    """How many pieces each label has, counting those joined by a face as one."""
    import trimesh

    counts = []
    for label in np.unique(mesh.labels):
        tets = np.sort(mesh.tets[mesh.labels == label], axis=1)
        faces = np.stack([np.delete(tets, n, axis=1) for n in range(4)], axis=1).reshape(-1, 3)
        links = trimesh.grouping.group_rows(faces, require_count=2) // 4
        counts.append(len(trimesh.graph.connected_components(links, nodes=np.arange(len(tets)))))
    return counts


@contextmanager
def room_for(size):
    """As on a full disk, no file can grow past this many bytes."""
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def eventually(condition):
    deadline = time.monotonic() + 90
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def textured_pair(truth, contrast=lambda values: values, size=56, seed=0):
    """Blotches of several sizes with noise, as an MRI shows them: the fixed and the moving scan.

    The moving one goes through `contrast`, which takes and gives values from 0 to 1.
    """
    rng, wide = np.random.default_rng(seed), Grid.centred((0, 0, 0), (size + 30,) * 3, 2.5)
    layers = [ndimage.gaussian_filter(rng.normal(size=wide.shape), sigma) for sigma in (1.5, 4)]
    tissue = Image(sum(np.tanh(3 * layer / layer.std()) for layer in layers) / 4 + 0.5, wide)
    grid = Grid.centred((0, 0, 0), (size,) * 3, 2.5)
    arrays = tissue.sample(truth(grid.points())), contrast(tissue.sample(grid.points()))
    noisy = (100 + 400 * each + rng.normal(0, 8, grid.shape) for each in arrays)
    return tuple(Image(each.astype(np.float32), grid) for each in noisy)
