"""The report of a heart folder, whichever release wrote it, and whether or not it holds one."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.heart.building.build import Built
from organmotion.heart.checks.shape_verdict import judge_heart
from organmotion.heart.measures.function import MEASURE_UNITS, Motion, withheld
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.heart import Heart
from organmotion.io.results.json_csv import read_json
from organmotion.verdict import Verdict

_UNCHECKED_BEAT = "its beat was stored without a verdict, so only its shape is checked"


def _on_file(path: Path) -> dict[str, Any] | None:
    """A heart needs no report to be tracked, so one that is missing or damaged stops nothing."""
    with suppress(InputError, OSError):
        report = read_json(path)
        if "versions" in report and report.keys() & {"tetrahedra", "lv_ef_percent"}:
            return report
    return None


def _verdict(heart: Heart, networks: Networks) -> Verdict:
    """The one that is stored with the heart, or else one that is reached now."""
    if heart.verdict is not None:
        return heart.verdict
    try:
        verdict = judge_heart(heart, networks.quality.inspect(heart.crop.array))
    except InputError as error:
        verdict = Verdict((str(error),))
    return verdict if heart.beat is None else verdict + Verdict(warnings=(_UNCHECKED_BEAT,))


def _function_of_beat(heart: Heart, beat: Array, verdict: Verdict) -> dict[str, Any]:
    surfaces, count = heart.mesh.surfaces(), len(beat)
    motion = Motion(heart, surfaces, list(beat), [None] * count)
    function = replace(motion, verdict=verdict, whole_beat=True).function()
    # The beat starts at the R wave, so its frames' numbers need not be the cine's.
    del function["ed_frame"], function["es_frame"]
    return function | motion.excursions()


def _measured_again(heart: Heart, verdict: Verdict) -> dict[str, Any]:
    results = Built(replace(heart, verdict=verdict)).results()
    if heart.beat is not None:
        results |= _function_of_beat(heart, heart.beat, verdict)
    return results


def stored_report(folder: Path, heart: Heart, networks: Networks) -> dict[str, Any]:
    """The folder's `report.json`, or else what the mesh and its beat still show.

    A report from before verdicts gets one, and loses the measures that are now withheld.
    """
    report = _on_file(folder / "report.json")
    if report is not None and "verdict" in report:
        return report
    verdict = _verdict(heart, networks)
    if report is None:
        return _measured_again(heart, verdict)
    measures = {key: value for key, value in report.items() if key.endswith(MEASURE_UNITS)}
    report |= verdict.report() | verdict.vouched(measures)
    if report.keys() & withheld().keys():
        report |= dict.fromkeys(withheld()) | {"withheld": withheld()}
    return report
