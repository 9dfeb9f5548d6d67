"""Summaries of a table of metrics, with a row a case."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from organmotion.geometry.grid import Array

Row = dict[str, Any]


def _metrics(rows: Sequence[Row]) -> list[str]:
    return [
        name
        for name in dict.fromkeys(n for row in rows for n in row)
        if name not in ("case", "error")
    ]


def _interval(values: Array) -> Row:
    """95% for the mean, by Student's t. One case has none."""
    if len(values) < 2:
        return {"ci_low": None, "ci_high": None}
    reach = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return {"ci_low": float(values.mean() - reach), "ci_high": float(values.mean() + reach)}


def summary(rows: Sequence[Row]) -> list[Row]:
    table = []
    for name in _metrics(rows):
        values = np.array([row[name] for row in rows if name in row], float)
        middle = {
            "mean": float(values.mean()),
            **_interval(values),
            "median": float(np.median(values)),
        }
        table.append(
            {
                "metric": name,
                "cases": len(values),
                **middle,
                "min": values.min().item(),
                "max": values.max().item(),
            }
        )
    return table


def comparison(rows: Sequence[Row], baseline: Sequence[Row]) -> list[Row]:
    """Over the cases that both scored. `p` is from Wilcoxon's signed-rank test."""
    table = []
    for name in _metrics(rows):
        pairs = [
            (a[name], b[name])
            for a, b in zip(rows, baseline, strict=True)
            if name in a and name in b
        ]
        if pairs and not name.startswith("true_"):
            ours, theirs = np.array(pairs, float).T
            changes = ours - theirs
            row = {
                "metric": name,
                "cases": len(pairs),
                "mean": float(ours.mean()),
                "baseline": float(theirs.mean()),
            }
            p = float(stats.wilcoxon(changes).pvalue) if changes.any() else 1.0
            table.append(row | {"difference": float(changes.mean()), **_interval(changes), "p": p})
    return table


def agreements(rows: Sequence[Row]) -> list[Row]:
    """Bland and Altman's analysis of each metric that has a `true_` twin."""
    plots = []
    for name in (each for each in _metrics(rows) if f"true_{each}" in _metrics(rows)):
        known = [row for row in rows if name in row]
        ours, true = (
            np.array([row[key] for row in known], float) for key in (name, f"true_{name}")
        )
        means, errors = (ours + true) / 2, ours - true
        bias, reach = (
            float(errors.mean()),
            1.96 * float(errors.std(ddof=1) if len(known) > 1 else 0),
        )
        points = list(
            zip([row["case"] for row in known], means.tolist(), errors.tolist(), strict=True)
        )
        plots.append(
            {
                "metric": name,
                "bias": bias,
                "low": bias - reach,
                "high": bias + reach,
                "points": points,
            }
        )
    return plots
