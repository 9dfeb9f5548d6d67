import numpy as np
import pytest
from scipy import ndimage

from organmotion.heart.tissue.texture import closed_paths


@pytest.mark.parametrize("seed", range(4))
def test_texture_is_followed_around_a_known_loop(seed):
    rng = np.random.default_rng(seed)
    spacing, first = rng.uniform(1, 2, 2), int(rng.integers(20))
    picture = ndimage.gaussian_filter(rng.normal(size=(120, 120)), 4 / spacing[::-1])
    angles = 2 * np.pi * np.arange(20) / 20
    loop = np.column_stack([8 * np.cos(angles), 3 * np.sin(2 * angles)])
    frames = np.stack([ndimage.shift(picture, (mm / spacing)[::-1]) for mm in loop])
    frames += rng.normal(0, 0.03 * picture.std(), frames.shape)
    # The guess is a third short.
    guesses = rng.uniform(40, 80, (30, 2)) + 0.67 * (loop - loop[first])[:, None] / spacing
    moves, _, drifts = closed_paths(frames.astype("f4"), first, guesses, spacing)
    assert np.linalg.norm(moves - (loop - loop[first])[:, None], axis=2).mean() < 0.6
    assert np.abs(moves[first]).max() == 0
    assert np.median(drifts) < 0.5


def test_an_edge_is_sure_only_across_itself():
    edge = np.tile(np.tanh((np.arange(60) - 30) / 2), (12, 60, 1))
    edge += np.random.default_rng(0).normal(0, 0.02, edge.shape)
    _, (sureness,), _ = closed_paths(edge.astype("f4"), 0, np.full((12, 1, 2), 30.0), np.ones(2))
    assert sureness[0, 0] > 50 * sureness[1, 1]
