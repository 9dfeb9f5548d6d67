"""Reports for Python programs."""

import logging
from typing import Any


def told(report: dict[str, Any], what: str = "a heart") -> dict[str, Any]:
    """A program that reads only the meshes must still hear of a failed verdict."""
    if report["verdict"] == "failed":
        reasons = "; ".join(report["reasons"])
        logging.getLogger("organmotion").warning("The check of %s FAILED: %s.", what, reasons)
    return report
