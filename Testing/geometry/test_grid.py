import numpy as np
import pytest
import SimpleITK as sitk

from helpers import oblique_grid, reordered
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.image.itk import to_itk
from organmotion.io.transforms import transform_to_itk

seeds = pytest.mark.parametrize("seed", range(8))


def inner_points(grid, seed):
    return grid.to_lps(np.random.default_rng(seed).uniform(1, np.array(grid.size) - 2, (20, 3)))


def ramp(grid):
    return Image((grid.points() @ (1.0, -2.0, 0.5)).astype(np.float32), grid)


@seeds
def test_indices_agree_with_itk(seed):
    grid = oblique_grid(seed)
    itk, points = to_itk(np.zeros(grid.shape), grid), inner_points(grid, seed)
    expected = [itk.TransformPhysicalPointToContinuousIndex(point) for point in points]
    np.testing.assert_allclose(grid.to_index(points), expected, atol=1e-9)


@seeds
def test_every_way_of_resampling_keeps_a_ramp_in_place(seed):
    image = ramp(oblique_grid(seed, (30, 28, 26)))
    target = Grid.centred(image.grid.centre, (3, 3, 3), 1.0, oblique_grid(seed + 50).direction)
    coarse = 2.2 * image.grid.spacing
    variants = [image, image.binned_for(coarse), image.smoothed_for(coarse), image.as_stack()]
    for variant in variants:
        np.testing.assert_allclose(variant.resampled(target).array, ramp(target).array, atol=0.01)
        np.testing.assert_allclose(variant.sample(target.points()), ramp(target).array, atol=0.01)


def test_a_stack_has_its_thick_axis_last():
    image = ramp(Grid((12, 10, 4), (1.5, 1.5, 8), (3, 2, 1)))
    stack = reordered(image, (2, 0, 1), (0, 0, 0)).as_stack()
    np.testing.assert_array_equal(stack.array, image.array)
    np.testing.assert_allclose(stack.grid.corners(), image.grid.corners())


@seeds
def test_a_transform_and_its_slopes_agree_with_itk(seed):
    grid = oblique_grid(seed)
    transform = Transform(np.random.default_rng(seed).normal(size=(*grid.shape, 3)), grid)
    itk, points = transform_to_itk(transform), inner_points(grid, seed)

    def by_itk(points):
        return np.array([itk.TransformPoint(point) for point in points])

    assert isinstance(itk, sitk.DisplacementFieldTransform)
    np.testing.assert_allclose(transform(points), by_itk(points), atol=1e-5)
    slopes = [(by_itk(points + 1e-6 * axis) - by_itk(points)) / 1e-6 for axis in np.eye(3)]
    np.testing.assert_allclose(transform.jacobians(points), np.stack(slopes, -1), atol=1e-4)
