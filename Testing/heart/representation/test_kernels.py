import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from organmotion.heart.representation.contours import keep_large_blobs
from organmotion.heart.representation.outlines import Outlines, largest_piece
from organmotion.heart.representation.slice_lookup import look_up_by_torch, look_up_on_cpu
from organmotion.heart.representation.slice_planes import Planes


@pytest.mark.parametrize("seed", range(4))
def test_the_compiled_look_up_equals_the_torch_one(seed, device):
    rng = np.random.default_rng(seed)
    turns = Rotation.from_rotvec(rng.normal(0, 0.3, (5, 3))).as_matrix() / [[90], [80], [1]]
    placements = np.concatenate([turns, rng.normal(0, [[0.1], [0.1], [8]], (5, 3, 1))], axis=2)
    outlines = Outlines(rng.random((5, 3, 112, 128)), rng.normal(3 * seed, 3, (5, 3, 112, 128)))
    here, there = (Planes.of(outlines, placements, 9, d).weighted(0.8) for d in ("cpu", device))
    points, normals = torch.tensor(rng.normal(0, 40, (2, 3000, 3)), dtype=torch.float32)
    outline, normals = (
        torch.tensor(rng.integers(3, size=3000)),
        normals / normals.norm(dim=1)[:, None],
    )
    for given in (normals, None):
        theirs = look_up_by_torch(
            there, *(x if x is None else x.to(device) for x in (points, outline, given))
        )
        np.testing.assert_allclose(
            look_up_on_cpu(here, points, outline, given), theirs.cpu(), atol=2e-3
        )


@pytest.mark.parametrize("seed", range(8))
def test_one_blob_is_kept_and_its_holes_are_filled(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(60, 70)), 1.5)
    level = np.pad(noise + 0.03 * seed, 1, constant_values=-1).astype(np.float32)
    expected = ndimage.binary_fill_holes(largest_piece(level > 0))
    keep_large_blobs(level, 1)
    np.testing.assert_array_equal(level > 0, expected)
