"""A cohort's table, and its page with the most doubtful cases first."""

from pathlib import Path
from typing import Any

import numpy as np

from organmotion.io.results.html import section, write_page
from organmotion.io.results.json_csv import write_table

Row = dict[str, Any]
_FEWEST_TO_COMPARE, _OUTLYING = 8, 4.0
_SHOWN = (
    *("lv_ef_percent", "lv_edv_ml", "rv_ef_percent", "lv_ml", "tracked_lv_ml", "rv_ml"),
    *("myocardium_ml", "tre_mm", "dice", "overlap", "breath_mm"),
)


def _is_failed(row: Row) -> bool:
    return "failed" in (row["status"], row.get("verdict"))


def _rate(rows: list[Row], columns: list[str]) -> None:
    """Set each row's `doubt`: 100 for a failure, 10 for each reason, and its largest robust z."""
    farthest = np.zeros(len(rows))
    for column in columns:
        values = np.array([row.get(column, np.nan) for row in rows], float)
        if np.isfinite(values).sum() >= _FEWEST_TO_COMPARE:
            offsets = np.abs(values - np.nanmedian(values))
            spread = max(1.48 * np.nanmedian(offsets), 0.02 * abs(np.nanmedian(values)), 1e-9)
            scores = np.nan_to_num(offsets / spread)
            farthest = np.maximum(farthest, scores.clip(0, 9))
            for number in np.flatnonzero(scores > _OUTLYING):
                rows[number]["doubts"].append(f"{column} is far from the cohort's")
    for row, score in zip(rows, farthest.tolist(), strict=True):
        row["doubt"] = round(100 * _is_failed(row) + 10 * len(row["doubts"]) + score, 2)
        row["doubts"] = "; ".join(row["doubts"])


def write_summary(folder: Path, out: Path, results: dict[str, Row]) -> dict[str, int]:
    """Into `folder`, for cases that lie in `out`. Returns how many there are of each kind."""
    rows = [
        {"case": name, "status": row["status"], "doubt": 0, "doubts": [], **row}
        for name, row in results.items()
    ]
    columns = [column for column in _SHOWN if any(column in row for row in rows)]
    _rate(rows, columns)
    write_table(folder / "summary.csv", rows)
    counts = {
        "cases": len(rows),
        "failed": sum(map(_is_failed, rows)),
        "doubtful": sum(bool(row["doubts"]) and not _is_failed(row) for row in rows),
        "unchanged": sum(row["status"] == "unchanged" for row in rows),
    }
    for row in rows:
        for key, name in (("page", "report.html"), ("preview", "preview.jpg")):
            shown = row["status"] != "failed" and (out / row["case"] / name).exists()
            row[key] = f"{row['case']}/{name}" if shown else None
    rows.sort(key=lambda row: -row["doubt"])
    write_page(
        folder / "report.html",
        "Cohort",
        [section("cohort.html", counts=counts, columns=columns, rows=rows)],
    )
    return counts
