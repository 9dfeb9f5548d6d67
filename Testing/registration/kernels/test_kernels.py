"""The numba and torch kernels, against plain torch with automatic gradients."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.filters import blurred, rescaled
from organmotion.registration.kernels.gpu import TorchKernels
from organmotion.registration.solver.optimise import optimise
from organmotion.registration.solver.schedules import Level, SolverSchedule
from organmotion.registration.solver.smoothness import Smoothness
from organmotion.registration.solver.terms import Splatting

SHAPE = (9, 11, 13)


@pytest.fixture(params=["numba", "torch"])
def kernels(request, device):
    return cpu if request.param == "numba" else TorchKernels(device)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def inner_points(rng, count=12_000):
    return rng.uniform(0.6, np.array(SHAPE[::-1]) - 1.6, (count, 3))


def plain_splat(points, weights, shape):
    """Every point's quadratic B-spline weight at every voxel."""

    def spline(axis):
        gap = (points[:, axis, None] - torch.arange(shape[2 - axis])).abs()
        return torch.where(gap < 0.5, 0.75 - gap**2, (1.5 - gap).clamp_min(0) ** 2 / 2)

    return torch.einsum("n,nz,ny,nx->zyx", weights, spline(2), spline(1), spline(0))


def plain_sample(field, points):
    where = 2 * points / (torch.tensor(field.shape[2::-1]) - 1) - 1
    values = functional.grid_sample(
        field.permute(3, 0, 1, 2)[None], where[None, None, None], "bilinear", "border", True
    )
    return values[0, :, 0, 0].T


def close(kernels, ours, reference):
    reference = reference.detach().numpy()
    np.testing.assert_allclose(kernels.get(ours), reference, atol=2e-4 * np.abs(reference).max())


def test_the_splat_and_the_gradient_of_its_loss(kernels, rng):
    points, weights = inner_points(rng), rng.uniform(0.5, 2, 12_000)
    base, knee = -rng.uniform(0, 40, SHAPE), 5.0
    leaf = torch.tensor(points, requires_grad=True)
    expected = plain_splat(leaf, torch.tensor(weights), SHAPE) + torch.tensor(base)
    functional.huber_loss(expected, 0 * expected, "sum", knee).backward()

    residual = kernels.splat(*map(kernels.put, (points, weights, base)))
    close(kernels, residual, expected)
    _, slopes = kernels.probe(kernels.put(points), residual, knee)
    close(kernels, slopes * kernels.put(weights[:, None]), leaf.grad)


def test_the_slopes_of_the_descriptors_loss(kernels, rng):
    points = rng.uniform(-1, SHAPE[::-1], (6000, 3))
    volume, wanted, gains = rng.random((*SHAPE, 8)), rng.random((6000, 8)), rng.random(8)
    leaf = torch.tensor(points, requires_grad=True)
    found = plain_sample(torch.tensor(volume), leaf)
    within = torch.tensor(((points >= 0) & (points <= np.array(SHAPE[::-1]) - 1)).all(axis=1))
    losses = (1 + (found - torch.tensor(wanted)) ** 2 @ torch.tensor(gains)).sqrt()
    (losses * within * found[:, -1].detach()).sum().backward()
    close(kernels, kernels.match(*map(kernels.put, (points, wanted, volume, gains))), leaf.grad)
    close(cpu, cpu.channels(cpu.put(volume), cpu.put(points)), found * within[:, None])


def test_the_gradient_of_the_total_variation(kernels, rng):
    field = rng.normal(size=(*SHAPE, 3))
    leaf = torch.tensor(field, requires_grad=True)
    padded = functional.pad(leaf.permute(3, 0, 1, 2), (0, 1, 0, 1, 0, 1), "replicate")
    ahead = padded[:, 1:, :-1, :-1], padded[:, :-1, 1:, :-1], padded[:, :-1, :-1, 1:]
    (
        sum((each - padded[:, :-1, :-1, :-1]) ** 2 for each in ahead).sum(0) + 0.09
    ).sqrt().sum().backward()
    close(kernels, kernels.variation(kernels.put(field), 0.3), leaf.grad)


@pytest.mark.parametrize("shape", [SHAPE, (2, 3, 4), (*SHAPE, 3)])
def test_the_blur_is_scipys(rng, shape):
    volume = rng.normal(size=shape)
    expected = ndimage.gaussian_filter(volume, 1.2, mode="nearest", radius=3, axes=(0, 1, 2))
    np.testing.assert_allclose(blurred(volume, 1.2), expected, atol=1e-5)


def test_rescaling_without_blur_is_linear_interpolation(rng):
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    image = Image(cpu.put(rng.normal(size=SHAPE)), Grid(SHAPE[::-1], (1, 2, 3), (5, 6, 7), axes))
    grid = Grid.centred(image.grid.centre + 1, (9, 30, 12), (1.7, 0.9, 2.2), axes)
    np.testing.assert_allclose(rescaled(image, grid).array, image.resampled(grid).array, atol=1e-5)


def test_probing_is_the_splats_adjoint(kernels, rng):
    points, volume = inner_points(rng), rng.normal(size=SHAPE)
    weights = torch.ones(len(points), dtype=torch.float64, requires_grad=True)
    (plain_splat(torch.tensor(points), weights, SHAPE) * torch.tensor(volume)).sum().backward()
    close(kernels, kernels.probe(kernels.put(points), kernels.put(volume), 1e9)[0], weights.grad)


def test_points_off_the_raster_are_left_out(kernels):
    points = kernels.put(np.array([[-5, 3, 3], [3, 1e6, 3], [3, 3, 7.6], [0.4, 3, 3]]))
    ones = kernels.put(np.ones(SHAPE))
    assert (kernels.get(kernels.splat(points, kernels.put(np.ones(4)), ones)) == 1).all()
    assert not kernels.get(kernels.probe(points, ones, 1)[0]).any()


def test_sampling_and_its_adjoint(kernels, rng):
    points, field = rng.uniform(-3, 15, (12_000, 3)), rng.normal(size=(*SHAPE, 3))
    leaf, values = torch.tensor(field, requires_grad=True), rng.normal(size=points.shape)
    expected = plain_sample(leaf, torch.tensor(points))
    expected.backward(torch.tensor(values))
    close(kernels, kernels.sample(kernels.put(field), kernels.put(points)), expected)
    close(kernels, kernels.spread(*map(kernels.put, (values, points, field))), leaf.grad)


def test_the_barrier_against_folding(kernels, rng):
    field = rng.normal(0, 2, (*SHAPE, 3))
    leaf = torch.tensor(field, requires_grad=True)
    cells = torch.tensor(np.indices(np.array(SHAPE) - 1).reshape(3, -1).T).double().flip(1)
    jacobians = []
    for corner in torch.tensor(np.indices((2, 2, 2)).reshape(3, -1).T).double():
        inward = (1 - 2 * corner) * torch.eye(3)
        here = plain_sample(leaf, cells + corner)
        slopes = [
            (plain_sample(leaf, cells + corner + step) - here) * step.sum() for step in inward
        ]
        jacobians.append(torch.det(torch.eye(3) + torch.stack(slopes, -1) / 4))
    jacobians = torch.stack(jacobians)
    ((0.3 - jacobians).relu().square().sum() / 2).backward()
    least, gradient = kernels.fold_terms(kernels.put(field), 4, 0.3)
    close(kernels, least.reshape(-1), jacobians.amin(dim=0))
    close(kernels, gradient, leaf.grad)


def test_the_bending_gradient(kernels, rng):
    field = rng.normal(size=(*SHAPE, 3))
    leaf = torch.tensor(field, requires_grad=True)
    energy = sum(leaf.diff(dim=a).diff(dim=b).square().sum() for a in range(3) for b in range(3))
    (energy / 2).backward()
    close(kernels, Smoothness(SHAPE, 1, kernels).bending(kernels.put(field)), leaf.grad)


def shifted_cloud_problem(kernels, rng):
    points = rng.uniform(-40, 40, (3000, 3))
    pair = Cloud(points, np.ones(3000)), Cloud(points + np.array([3, -2, 1]), np.ones(3000))
    schedule = SolverSchedule((Level(6, 2, 30, 40, 2),), bending=0.05, barrier=10)
    return points, lambda level, mapping: [Splatting(pair, level.raster_mm, 0.3, kernels)], schedule


def test_each_back_end_recovers_a_shift(kernels, rng):
    points, evidence, schedule = shifted_cloud_problem(kernels, rng)
    found = optimise(evidence, schedule, lambda nodes: nodes, points, kernels)
    assert np.abs(found(points) - points - (3, -2, 1)).mean() < 0.1


def test_the_optimiser_never_reads_from_the_device_between_steps(rng):
    """Meta tensors hold no values, so reading one, or mixing one with the host's, would raise."""

    class Blind(TorchKernels):
        def get(self, values):
            return np.zeros(values.shape, np.float32)

    points, evidence, schedule = shifted_cloud_problem(Blind("meta"), rng)
    found = optimise(evidence, schedule, lambda nodes: nodes, points, Blind("meta"))
    assert isinstance(found, Transform)
    assert found.grid.size == Grid.around(points, 30, 30).size
