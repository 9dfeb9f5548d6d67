import pytest
import torch

from organmotion.api.splat import splat
from organmotion.errors import InputError
from organmotion.registration.kernels.autograd import Splat
from organmotion.registration.kernels.gpu import TorchKernels

SHAPE, SPACING, ORIGIN = (7, 9, 11), (2.0, 1.5, 3.0), (-10.0, 4.0, 0.5)


def by_autograd(indices, weights):
    """Every point against every voxel, by the definition of a quadratic B-spline."""
    shares = []
    for axis, size in enumerate(SHAPE[::-1]):
        away = (indices[:, axis, None] - torch.arange(size).to(indices)).abs()
        shares.append(torch.where(away < 0.5, 0.75 - away**2, (1.5 - away).relu() ** 2 / 2))
        weights = weights * (indices[:, axis] >= 0.5) * (indices[:, axis] < size - 1.5)
    return torch.einsum("n,nx,ny,nz->zyx", weights, *shares)


def assert_like_autograd(function, device):
    torch.manual_seed(0)
    indices = (torch.rand(300, 3, dtype=torch.float64) * 12 - 1).to(device).requires_grad_()
    weights = torch.randn(300, dtype=torch.float64).to(device).requires_grad_()
    target, results = 5 * torch.randn(SHAPE).to(device), []
    for each in (function, by_autograd):
        density = each(indices, weights).double()
        loss = (density - target).square().sum() + density.sum()
        results.append([density, *torch.autograd.grad(loss, (indices, weights))])
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


def test_the_density_and_both_gradients_are_those_of_plain_autograd(device):
    def in_millimetres(indices, weights):
        points = indices * indices.new_tensor(SPACING) + indices.new_tensor(ORIGIN)
        return splat(points, SHAPE, weights, spacing=SPACING, origin=ORIGIN)

    assert_like_autograd(in_millimetres, device)


def test_so_are_those_of_the_kernels_for_other_devices():
    kernels = TorchKernels("cpu")
    assert_like_autograd(lambda at, w: Splat.apply(at.float(), w.float(), SHAPE, kernels), "cpu")


def test_far_points_and_no_points_add_nothing():
    points = torch.tensor([[3, 3, 3], [1e30, 3, 3], [3, -1e30, 3]], requires_grad=True)
    (total := splat(points, SHAPE).sum()).backward()
    assert (total.item(), points.grad.abs().max().item()) == pytest.approx((1, 0), abs=1e-6)
    assert not splat(torch.empty(0, 3), SHAPE).any()


@pytest.mark.parametrize(
    "bad",
    [
        {"points": torch.ones(4, 2)},
        {"points": torch.full((4, 3), torch.nan)},
        {"shape": (2, 9, 9)},
        {"weights": torch.ones(3)},
        {"spacing": 0},
        {"spacing": (1, 2)},
    ],
)
def test_bad_input_is_named(bad):
    with pytest.raises(InputError, match=f"^{next(iter(bad))}"):
        splat(**{"points": torch.ones(4, 3), "shape": SHAPE} | bad)
