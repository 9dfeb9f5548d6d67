"""The paper's appendix B: the optimiser's TRE as its settings move, on one COPD pair."""

from dataclasses import replace

from organmotion.registration.kernels import cpu
from organmotion.registration.solver.initialise import Start
from organmotion.registration.solver.problem import Problem
from organmotion.registration.solver.schedules import VESSELS

from backward import warp_backward
from common import COPD, landmarks_of, row, scans_of, tre

FACTORS = {
    "raster_mm": (0.5, 0.7, 1, 1.4, 2),
    "control_mm": (0.5, 0.7, 1, 1.4, 2),
    "blur_cells": (0.25, 0.5, 1, 2, 4),
    "bending": (0, 0.1, 1, 10, 100),
}


def changed(setting, factor):
    if hasattr(VESSELS, setting):
        return {setting: factor * getattr(VESSELS, setting)}
    return {
        "levels": tuple(
            replace(v, **{setting: factor * getattr(v, setting)}) for v in VESSELS.levels
        )
    }


if __name__ == "__main__":
    scans, landmarks = scans_of(COPD[0]), landmarks_of(COPD[0])
    row("Setting", "Times the default", "Forward TRE, mm", "Backward TRE, mm")
    for setting, factors in FACTORS.items():
        cells = []
        for problem in (Problem(*scans, cpu), warp_backward(Problem(*scans, cpu))):
            errors = []
            for factor in factors:
                problem.schedule = replace(VESSELS, **changed(setting, factor))
                start = Start.matching(problem.pairs)
                errors.append(tre(problem.optimised(start), landmarks))
            cells.append(", ".join(f"{error:.2f}" for error in errors))
        row(f"`{setting}`", ", ".join(map(str, factors)), *cells)
