"""Compiled loops that carry a slice's pixels back into the reference scan, and compare them."""

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array
from organmotion.organ.sampling import cell_of, with_slopes

# A node of the motion table holds the mean field, four modes, and its mobility.
CHANNELS, MOBILITY = 16, 15
# A patch is a square of pixels with 3 by 3 knots, between which the motion is linear.
PATCH, HALF_PATCH = 6, 3
_LAST_STEP_MM = 0.2


@compiled(inline="always", fastmath=True)
def _look_up(table: Array, to_index: Array, x: float, y: float, z: float, row: Array) -> None:
    m = to_index
    i, u = cell_of(m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3], table.shape[2])
    j, v = cell_of(m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3], table.shape[1])
    k, w = cell_of(m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3], table.shape[0])
    for c in range(CHANNELS):
        a = table[k, j, i, c] + u * (table[k, j, i + 1, c] - table[k, j, i, c])
        b = table[k, j + 1, i, c] + u * (table[k, j + 1, i + 1, c] - table[k, j + 1, i, c])
        d = table[k + 1, j, i, c] + u * (table[k + 1, j, i + 1, c] - table[k + 1, j, i, c])
        e = table[k + 1, j + 1, i, c]
        e += u * (table[k + 1, j + 1, i + 1, c] - e)
        near = a + v * (b - a)
        row[c] = near + w * (d + v * (e - d) - near)


@compiled(fastmath=True)
def table_rows(table: Array, to_index: Array, points: Array) -> Array:
    """(n, CHANNELS): the motion table at points of the reference scan."""
    rows = np.empty((len(points), CHANNELS), np.float32)
    for n in range(len(points)):
        _look_up(table, to_index, points[n, 0], points[n, 1], points[n, 2], rows[n])
    return rows


@compiled(fastmath=True)
def carry_back(
    table: Array, to_index: Array, shares: Array, ends: Array, correction: Array, starts: Array
) -> Array:
    """Move `starts` to the points that the modes and the correction take to `ends`.

    It is a damped fixed-point iteration. Returns the table's rows there.
    """
    rows, row = np.empty((len(ends), CHANNELS), np.float32), np.empty(CHANNELS, np.float32)
    for n in range(len(ends)):
        x, y, z, damping, last = starts[n, 0], starts[n, 1], starts[n, 2], 1.0, 1e30
        for _ in range(8):
            _look_up(table, to_index, x, y, z, row)
            dx = ends[n, 0] - x - row[MOBILITY] * correction[n, 0]
            dy = ends[n, 1] - y - row[MOBILITY] * correction[n, 1]
            dz = ends[n, 2] - z - row[MOBILITY] * correction[n, 2]
            for field in range(len(shares)):
                dx -= shares[field] * row[3 * field]
                dy -= shares[field] * row[3 * field + 1]
                dz -= shares[field] * row[3 * field + 2]
            miss = dx * dx + dy * dy + dz * dz
            damping, last = damping * (0.6 if miss > 0.7 * last else 1.0), miss
            x, y, z = x + damping * dx, y + damping * dy, z + damping * dz
            if miss < _LAST_STEP_MM**2:
                break
        starts[n, 0], starts[n, 1], starts[n, 2] = x, y, z
        for c in range(CHANNELS):
            rows[n, c] = row[c]
    return rows


@compiled(fastmath=True)
def patch_moments(scan: Array, places: Array, knots: Array, pixels: Array) -> tuple[Array, Array]:
    """(patches, 5, 5) covariances of the scan's three slopes, its values, and the patch's pixels.

    `places` are indices into the scan, and `knots` each patch's (3, 3) numbers among them. `pixels`
    have mean 0. Also returns which patches lie in the scan; the others' covariances are 0.
    """
    count = PATCH * PATCH
    moments, inside = np.zeros((len(knots), 5, 5)), np.ones(len(knots), np.bool_)
    at, values = np.empty((3, count), np.float32), np.empty((5, count), np.float32)
    for patch in range(len(knots)):
        for axis in range(3):
            middle = places[knots[patch, 1, 1], axis]
            inside[patch] &= -0.5 <= middle <= scan.shape[2 - axis] - 0.5
        if not inside[patch]:
            continue
        for axis in range(3):
            for down in range(2):
                for along in range(2):
                    a = places[knots[patch, down, along], axis]
                    b = places[knots[patch, down, along + 1], axis] - a
                    c = places[knots[patch, down + 1, along], axis] - a
                    d = places[knots[patch, down + 1, along + 1], axis] - a - b - c
                    for row in range(HALF_PATCH):
                        v = (row + 0.5) / HALF_PATCH
                        first = (down * HALF_PATCH + row) * PATCH + along * HALF_PATCH
                        for column in range(HALF_PATCH):
                            u = (column + 0.5) / HALF_PATCH
                            at[axis, first + column] = a + v * c + u * (b + v * d)
        for n in range(count):
            value, values[0, n], values[1, n], values[2, n] = with_slopes(
                scan, at[0, n], at[1, n], at[2, n]
            )
            values[3, n], values[4, n] = value, pixels[patch, n]
        for first in range(5):
            mean = np.float32(0)
            for n in range(count):
                mean += values[first, n]
            for n in range(count):
                values[first, n] -= mean / np.float32(count)
            for second in range(first + 1):
                total = np.float32(0)
                for n in range(count):
                    total += values[first, n] * values[second, n]
                moments[patch, first, second] = moments[patch, second, first] = total / count
    return moments, inside


@compiled(fastmath=True, inline="always")
def _invert(m: Array, inverse: Array) -> None:
    for a in range(3):
        for b in range(3):
            p, q, r, s = (a + 1) % 3, (a + 2) % 3, (b + 1) % 3, (b + 2) % 3
            inverse[b, a] = m[p, r] * m[q, s] - m[p, s] * m[q, r]
    whole = m[0, 0] * inverse[0, 0] + m[0, 1] * inverse[1, 0] + m[0, 2] * inverse[2, 0]
    for a in range(3):
        for b in range(3):
            inverse[a, b] /= whole


@compiled(fastmath=True)
def patch_evidence(
    moments: Array, to_index: Array, noise: float, samples: float, slack_mm: float
) -> tuple[Array, Array]:
    """What each patch says of the tissue's further motion d, as the cost d H d / 2 - d b.

    A patch is the scan times a gain of its own, of either sign, plus an offset, so any contrast
    will do. It counts as `samples` independent pixels, and tells d no better than to `slack_mm`.
    Returns H, (patches, 3, 3), and b, (patches, 3), in LPS mm.
    """
    precisions, pulls = np.zeros((len(moments), 3, 3)), np.zeros((len(moments), 3))
    own, wide, inverse, pull = np.empty((3, 3)), np.empty((3, 3)), np.empty((3, 3)), np.empty(3)
    for patch in range(len(moments)):
        m = moments[patch]
        spread = m[3, 3] + noise
        gain = m[3, 4] / spread
        weight = samples / (m[4, 4] + noise - gain * m[3, 4])
        for a in range(3):
            pull[a] = 0
            for i in range(3):
                pull[a] -= weight * gain * to_index[i, a] * (m[i, 4] - gain * m[i, 3])
            for b in range(a + 1):
                total = 0.0
                for i in range(3):
                    for j in range(3):
                        slopes = m[i, j] - m[i, 3] * m[j, 3] / spread
                        total += to_index[i, a] * to_index[j, b] * slopes
                own[a, b] = own[b, a] = weight * gain * gain * total
                wide[a, b] = wide[b, a] = (a == b) + slack_mm**2 * own[a, b]
        _invert(wide, inverse)
        for a in range(3):
            for b in range(3):
                pulls[patch, a] += inverse[a, b] * pull[b]
                precisions[patch, a, b] = ((a == b) - inverse[a, b]) / slack_mm**2
    return precisions, pulls
