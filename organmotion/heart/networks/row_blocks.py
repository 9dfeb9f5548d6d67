"""Layers for a number of rows that differs from heart to heart.

In mixed precision a CPU compiles a kernel for each size of matrix, which takes longer than using
it. So rows are padded to a few sizes.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


def in_blocks(layer: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    if not torch.is_autocast_enabled("cpu") or inputs[0].ndim != 2:
        return layer(*inputs)
    rows = len(inputs[0])
    spare = -rows % (1 << max(rows.bit_length() - 4, 0))
    return layer(*(functional.pad(each.bfloat16(), (0, 0, 0, spare)) for each in inputs))[:rows]


class Linear(nn.Linear):
    """As torch's, in blocks of rows."""

    def forward(self, rows: Tensor) -> Tensor:
        return in_blocks(super().forward, rows)
