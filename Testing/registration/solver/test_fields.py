import numpy as np
import pytest
from scipy import ndimage

from helpers import oblique_grid
from organmotion.geometry.grid import Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.metrics import folding
from organmotion.registration.solver.extrapolate import extrapolated
from organmotion.registration.solver.inverse import inverse_at, inverted, plan_inverse

GRID = Grid.centred((0, 0, 0), (16, 15, 14), 10.0)
BOX = Cloud(np.random.default_rng(0).uniform(-60, 60, (20_000, 3)), np.ones(20_000))


def wobble(seed, size_mm):
    noise = np.random.default_rng(seed).normal(size=(*GRID.shape, 3))
    noise = ndimage.gaussian_filter(noise, (1.5, 1.5, 1.5, 0))
    return Transform((size_mm * noise / noise.std()).astype(np.float32), GRID)


def test_folding_is_the_share_of_the_hull_that_is_mirrored():
    x = GRID.points()[..., :1]
    field = np.where(x > 25, -2 * (x - 25), 0) * (1, 0, 0)
    assert folding(Transform(field, GRID), BOX) == pytest.approx(36 / 122, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_completed_field_covers_the_image_and_no_longer_folds(seed):
    image = Grid.centred((20, 0, 0), (100, 100, 100), 2.0, oblique_grid(seed).direction)
    assert folding(wobble(seed, 9), BOX) > 0.005
    whole = extrapolated(wobble(seed, 9), image)
    assert folding(whole, BOX) == 0
    assert whole.grid.holds(image.corners(), -5).all()


def test_a_sound_field_is_completed_unchanged():
    whole = extrapolated(wobble(0, 2), Grid.centred((0, 0, 0), (100, 100, 100), 3.0))
    np.testing.assert_allclose(whole(BOX.points), wobble(0, 2)(BOX.points), atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_inverse_brings_points_home(seed):
    transform = extrapolated(wobble(seed, 4), GRID)
    points = BOX.points[:2000].astype(float)
    assert np.abs(inverse_at(transform, transform(points)) - points).max() < 0.01
    grid, promised = plan_inverse(transform, GRID, points)
    error = np.linalg.norm(inverted(transform, grid)(transform(points)) - points, axis=1).mean()
    assert error == pytest.approx(promised, abs=1e-3)
    assert error < 0.1
