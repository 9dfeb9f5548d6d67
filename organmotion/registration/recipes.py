"""The optimiser's coarse-to-fine settings, for thin structures and for solid ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Level:
    raster_mm: float
    pooling_mm: float
    control_mm: float
    steps: int
    first_step_mm: float


@dataclass(frozen=True)
class Recipe:
    """`blur_cells` smooths each update. `knee` is where the loss turns from L2 to L1, as a share
    of the typical density. `balance` runs from 0 (labels count by size) to 1 (all alike).
    """

    levels: tuple[Level, ...]
    bending: float
    barrier: float
    blur_cells: float = 1.0
    knee: float = 0.3
    balance: float = 0.7


VESSELS = Recipe(
    levels=(
        Level(14, 8, 36, 30, 8),
        Level(8, 5, 24, 40, 6),
        Level(5.2, 4, 16, 50, 4),
        Level(3.2, 3, 12, 50, 2.4),
        Level(2.1, 2, 10, 35, 1.2),
    ),
    bending=0.05,
    barrier=10.0,
)

ORGANS = Recipe(
    levels=(
        Level(24, 10, 36, 30, 10),
        Level(14, 7, 22, 40, 8),
        Level(8, 4.5, 14, 50, 5),
        Level(5, 3, 9, 50, 3),
    ),
    bending=0.004,
    barrier=500.0,
)
