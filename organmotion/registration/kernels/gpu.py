"""The functions of `cpu` in torch, for CUDA. None but `get` waits for the device."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from organmotion.cuda_graph import Graphed
from organmotion.geometry.grid import Array


def _footprint(first: Tensor, taps: int, shape: torch.Size) -> Tensor:
    """(n, z, y, x) flat voxel numbers of the blocks that start at the x-first indices `first`."""
    x, y, z = (first[:, :, None] + torch.arange(taps, device=first.device)).unbind(dim=1)
    return (z[:, :, None, None] * shape[1] + y[:, None, :, None]) * shape[2] + x[:, None, None, :]


def _outer(weights: Tensor) -> Tensor:
    x, y, z = weights.unbind(dim=1)
    return z[:, :, None, None] * y[:, None, :, None] * x[:, None, None, :]


def _held(values: Tensor, shape: torch.Size, short: int) -> Tensor:
    """x-first indices, kept between 0 and `short` less than each axis's size."""
    return torch.stack([values[:, a].clamp(0, shape[2 - a] - short) for a in range(3)], dim=1)


def _spline(points: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Voxel numbers, weights and slopes by axis, and whether the footprint fits the raster."""
    nearest = (points + 0.5).floor()
    before, after = 0.5 - (points - nearest), 0.5 + (points - nearest)
    first, last = before.square() / 2, after.square() / 2
    weights = torch.stack([first, 1 - first - last, last], dim=-1)
    slopes = torch.stack([-before, before - after, after], dim=-1)
    start = _held(nearest - 1, shape, 3)
    return _footprint(start.long(), 3, shape), weights, slopes, (start == nearest - 1).all(dim=1)


def _linear(points: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor]:
    first = _held(points, shape, 2).floor()
    share = _held(points, shape, 1) - first
    weights = _outer(torch.stack([1 - share, share], dim=-1))
    return _footprint(first.long(), 2, shape).flatten(1), weights.flatten(1)[:, :, None]


class TorchKernels:
    """The kernels in torch, on one device."""

    def __init__(self, device: str) -> None:
        self.device = device

    def put(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32).to(self.device)

    def zeros(self, shape: tuple[int, ...]) -> Tensor:
        return torch.zeros(shape, device=self.device)

    def get(self, values: Tensor) -> Array:
        return values.cpu().numpy()

    def repeat(self, step: Callable[..., None], rows: Array) -> None:
        """A step is hundreds of tiny kernels, so it is launched as one CUDA graph."""
        graphed = Graphed(step)
        for row in self.put(rows):
            graphed(*row)

    def splat(self, points: Tensor, weights: Tensor, base: Tensor) -> Tensor:
        voxels, shares, _, fits = _spline(points, base.shape)
        amounts = _outer(shares) * (weights * fits)[:, None, None, None]
        return base.flatten().index_add(0, voxels.flatten(), amounts.flatten()).view_as(base)

    def probe(self, points: Tensor, volume: Tensor, limit: float) -> tuple[Tensor, Tensor]:
        voxels, shares, slopes, fits = _spline(points, volume.shape)
        near = volume.flatten()[voxels].clamp(-limit, limit) * fits[:, None, None, None]
        axes = torch.eye(3, dtype=torch.bool, device=points.device)[:, :, None]
        sums = [(near * _outer(slopes.where(axis, shares))).sum(dim=(1, 2, 3)) for axis in axes]
        return (near * _outer(shares)).sum(dim=(1, 2, 3)), torch.stack(sums, dim=1)

    def sample(self, field: Tensor, points: Tensor) -> Tensor:
        nodes, weights = _linear(points, field.shape)
        return (field.flatten(0, 2)[nodes] * weights).sum(dim=1)

    def spread(self, values: Tensor, points: Tensor, like: Tensor) -> Tensor:
        nodes, weights = _linear(points, like.shape)
        amounts = (values[:, None] * weights).flatten(0, 1)
        field = like.new_zeros(like.numel() // 3, 3).index_add_(0, nodes.flatten(), amounts)
        return field.view(like.shape)

    def match(self, points: Tensor, wanted: Tensor, volume: Tensor, gains: Tensor) -> Tensor:
        nodes, weights = _linear(points, volume.shape)
        near = volume.flatten(0, 2)[nodes]
        values = (near * weights).sum(dim=1)
        forces = gains * (values - wanted)
        within = (_held(points, volume.shape, 1) == points).all(dim=1)
        scale = within * values[:, -1] / (1 + (forces * (values - wanted)).sum(dim=1)).sqrt()
        pulls = (near * forces[:, None]).sum(dim=2).view(-1, 2, 2, 2)
        shares = weights.view(-1, 2, 2, 2)
        slopes = [
            (pulls.diff(dim=a) * shares.sum(a, keepdim=True)).sum((1, 2, 3)) for a in (3, 2, 1)
        ]
        return torch.stack(slopes, dim=1) * scale[:, None]

    @torch.enable_grad()
    def variation(self, field: Tensor, ease: float) -> Tensor:
        field = field.detach().requires_grad_()
        steps = [field.diff(dim=a, append=field.narrow(a, -1, 1)) for a in range(3)]
        sizes = (torch.cat(steps, dim=-1).square().sum(dim=-1) + ease**2).sqrt()
        return torch.autograd.grad(sizes.sum(), field)[0]

    @torch.enable_grad()
    def fold_terms(self, field: Tensor, spacing: float, floor: float) -> tuple[Tensor, Tensor]:
        field = field.detach().requires_grad_()
        cells = field.unfold(0, 2, 1).unfold(1, 2, 1).unfold(2, 2, 1).movedim(3, -1) / spacing
        identity = torch.eye(3, device=field.device)
        x, y, z = ((cells.diff(dim=5 - a) + identity[a]).expand_as(cells) for a in range(3))
        jacobians = (torch.linalg.cross(x, y) * z).sum(dim=-1).flatten(3)
        barrier = functional.relu(floor - jacobians).square().sum() / 2
        return jacobians.detach().amin(dim=3), torch.autograd.grad(barrier, field)[0]
