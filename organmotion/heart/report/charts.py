"""The numbers behind the report's curves and bullseyes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from organmotion.geometry.heart_labels import COLOURS, NAMES, STRUCTURES

Row = dict[str, Any]
_STRAIN_COLOURS = ((27, 158, 119), (217, 95, 2), (117, 112, 179))
# Each ring's outer radius and number of segments, from the base inwards.
_RINGS = ((100, 6), (75, 6), (50, 4), (23, 1))
# A column, its title, and the value at which its colour is fullest.
_BULLSEYES = (
    ("ed_wall_thickness_mm", "Wall at ED, mm", 20),
    ("circumferential_strain_percent", "Circumferential, %", -30),
    ("radial_strain_percent", "Radial, %", 80),
    ("longitudinal_strain_percent", "Longitudinal, %", -25),
)


def _chart(unit: str, lines: Sequence[tuple[str, str, Any]], measures: list[Row]) -> Row:
    measured = [row for row in measures if row["lv_ml"] is not None]
    curves = [
        {"name": name, "colour": colour, "points": [(row["frame"], row[key]) for row in measured]}
        for key, name, colour in lines
    ]
    values = np.append([row[key] for key, *_ in lines for row in measured], 0)
    step = next(s for s in (5, 10, 20, 50, 100, 1000, 10**9) if np.ptp(values) < 7 * s)
    ticks = step * np.arange(np.floor(values.min() / step), np.floor(values.max() / step) + 2)
    return {"unit": unit, "curves": curves, "ticks": ticks.astype(int).tolist()}


def volume_chart(measures: list[Row]) -> Row:
    lines = [(f"{name}_ml", NAMES[label], COLOURS[label]) for name, label in STRUCTURES.items()]
    return _chart("ml", lines, measures)


def strain_chart(measures: list[Row], strains: Sequence[str]) -> Row:
    pairs = zip(strains, _STRAIN_COLOURS, strict=False)
    return _chart("%", [(f"{n}_strain_percent", n.capitalize(), c) for n, c in pairs], measures)


def _sectors() -> list[Row]:
    """Seen from the apex: anterior on top, and the septum on the left."""
    sectors = []
    for (outer, count), inner in zip(_RINGS, [*(r for r, _ in _RINGS[1:]), 0], strict=True):
        for number in range(count):
            angles = 2 * np.pi * (number + np.linspace(-0.5, 0.5, 25)) / count
            arc = -np.column_stack([np.sin(angles), np.cos(angles)])
            corners = np.vstack([outer * arc, inner * arc[::-1]]) if inner else outer * arc
            outline = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
            middle = (arc[12] * (outer + inner) / 2 * bool(inner)).round(1)
            sectors.append({"outline": outline, "x": middle[0], "y": middle[1]})
    return sectors


def bullseyes(
    segments: list[Row], columns: Sequence[tuple[str, str, int]] = _BULLSEYES
) -> list[Row]:
    def cell(sector: Row, row: Row, column: str, fullest: float) -> Row:
        value = row[column]
        share = 0 if value is None else float(np.clip(value / fullest, 0, 1))
        colour = np.rint(np.array([247, 249, 252]) - share * np.array([150, 100, 35])).astype(int)
        text = "" if value is None else str(round(value))
        return sector | {"name": row["name"], "text": text, "colour": tuple(colour.tolist())}

    pairs = list(zip(_sectors(), segments, strict=True))
    return [
        {"title": title, "cells": [cell(sector, row, column, fullest) for sector, row in pairs]}
        for column, title, fullest in columns
        if any(row[column] is not None for row in segments)
    ]
