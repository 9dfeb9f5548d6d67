"""The optimiser's coarse-to-fine settings for each kind of cloud and each last stage."""

from dataclasses import dataclass, replace

from organmotion.registration.clouds.cloud import BALANCE


@dataclass(frozen=True)
class Level:
    """One coarse-to-fine level: the sizes of its raster and grids, and its descent."""

    raster_mm: float
    pooling_mm: float
    control_mm: float
    steps: int
    first_step_mm: float


@dataclass(frozen=True)
class SolverSchedule:
    """The optimiser's levels, and the weights of its loss.

    `bending` and `barrier` weigh smoothness and the barrier against folding.

    `blur_cells` smooths each update. `knee` is where the loss turns from L2 to L1, as a share of
    the typical density. With `common_view`, what only one scan's field of view holds is ignored.
    """

    levels: tuple[Level, ...]
    bending: float
    barrier: float
    common_view: bool = True
    blur_cells: float = 1.0
    knee: float = 0.3
    balance: float = BALANCE
    least_jacobian: float = 0.2
    ease: float = 0.15

    def stiffened(self, stiffness: float) -> "SolverSchedule":
        # Bending must change about tenfold for the same effect as the variation's threefold.
        return replace(self, bending=self.bending * stiffness**2)

    def allowing(self, volume_ratio: float) -> "SolverSchedule":
        """With a lower and steeper barrier, if a structure must shrink to this share."""
        least = min(max(volume_ratio / 2, 0.05), self.least_jacobian)
        barrier = self.barrier * self.least_jacobian / least
        return replace(self, least_jacobian=least, barrier=barrier)


VESSELS = SolverSchedule(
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

# Organs that a scan cuts off are trimmed to the common view beforehand, by `ACROSS_CUTS`.
ORGANS = SolverSchedule(
    levels=(
        Level(24, 10, 36, 30, 10),
        Level(14, 7, 22, 40, 8),
        Level(8, 4.5, 14, 50, 5),
        Level(5, 3, 9, 50, 3),
    ),
    bending=0.004,
    barrier=500.0,
    common_view=False,
)

BOUNDARIES = SolverSchedule(
    levels=(Level(5, 0, 9, 30, 2.5), Level(3.5, 0, 6.5, 30, 1.7), Level(2.5, 0, 4.8, 20, 1.1)),
    bending=0.004,
    barrier=100.0,
    blur_cells=0.8,
    balance=0.9,
)

ACROSS_CUTS = SolverSchedule(
    levels=(Level(8, 0, 40, 40, 4), Level(5, 0, 28, 30, 2), Level(3.5, 0, 20, 25, 0.8)),
    bending=0.1,
    barrier=100.0,
)

# The rasters are those of the scans' descriptors.
BODY = SolverSchedule(
    levels=(
        Level(8, 0, 24, 20, 5),
        Level(5, 0, 15, 20, 3),
        Level(3.2, 0, 10, 20, 2),
        Level(2.2, 0, 6.5, 20, 1.2),
        Level(1.5, 0, 5, 18, 0.6),
    ),
    bending=0,
    barrier=5.0,
    blur_cells=0.7,
)

# `control_mm` is how far a guide reaches.
LINEAR = SolverSchedule(
    levels=(
        Level(8, 5, 30, 25, 4),
        Level(5, 4, 30, 20, 2),
        Level(3.2, 3, 30, 20, 1),
        Level(2.2, 2, 30, 20, 0.4),
    ),
    bending=0,
    barrier=0,
)
