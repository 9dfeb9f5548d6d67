"""The estimated error against the true one: on known warps with a consolidation, and at landmarks.

The estimate's constants were set with seeds 1 to 6. These seeds are others.
"""

import numpy as np
from scipy.stats import spearmanr

from organmotion.registration.clouds.prepare import ScanInput, prepare_pair
from organmotion.registration.register import register

import image_pairs
from common import row


def compared(fixed, moving, *groups):
    """For each group of matching points, a row of true errors and a row of estimates."""
    result = register(*prepare_pair(ScanInput(fixed), ScanInput(moving)))
    return [
        np.array(
            [np.linalg.norm(result.transform(starts) - ends, axis=1), result.error.sample(starts)]
        )
        for starts, ends in groups
    ]


def show(name, runs):
    true, estimate = np.hstack(runs)
    far, near = true > 5, true < 1
    marked = [
        f"{np.mean(estimate[part] > 3):.0%} of {part.sum()}" if part.any() else ""
        for part in (far, near)
    ]
    row(name, true.mean(), *marked, f"{np.mean(true < estimate):.0%}", spearmanr(true, estimate)[0])


if __name__ == "__main__":
    row(
        "Points",
        "Error, mm",
        "Over 5 mm: marked",
        "Under 1 mm: marked",
        "Below the estimate",
        "Rank correlation",
    )
    runs = []
    for seed in range(11, 17):
        pair, aerated, solid = image_pairs.with_consolidation(seed)
        parts = (pair.fixed.array > -400) | aerated | solid, aerated | solid, aerated
        runs.append(
            compared(pair.fixed, pair.moving, *(pair.points_where(p, 20_000) for p in parts))
        )
    for name, each in zip(("Body", "Lungs", "Aerated lung"), zip(*runs, strict=True), strict=True):
        show(name, each)
    for pairs in (image_pairs.liver, image_pairs.popi, image_pairs.lung_ct):
        show(pairs.__name__, [compared(p.fixed, p.moving, (p.points, p.ends))[0] for p in pairs()])
