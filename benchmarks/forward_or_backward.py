"""The comparison of the paper's tables 1 and 2, on our data: four methods, forward and backward.

    python benchmarks/forward_or_backward.py lung|abdomen CHECKPOINT_FOLDER

Both directions' networks are trained here, for the same few steps. They are therefore weaker than
the bundled ones, but comparable with each other. As in the paper, `adapt` tunes the weights alone.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from organmotion.progress import Progress
from organmotion.registration import outputs
from organmotion.registration.attempts import LEARNED_METHODS
from organmotion.registration.kernels import cpu
from organmotion.registration.learned.cascade import Cascade, CascadeSettings
from organmotion.registration.learned.features import splatting_pulls
from organmotion.registration.learned.predict import CascadeField
from organmotion.registration.register import Registration
from organmotion.registration.solver.extrapolate import extrapolated
from organmotion.registration.solver.initialise import Start
from organmotion.registration.solver.problem import Problem
from organmotion.training.engine.loop import Conditions, fit
from organmotion.training.engine.recipe import Recipe
from organmotion.training.train_registration import cascade_task, solve_pairs

from backward import backward_pulls, warp_backward
from common import ABDOMEN, COPD, LUNG, abdomen, landmarks_of, row, scans_of, tre

STEPS = 300

SPLATTING = ("optimise", *LEARNED_METHODS)


def trained(kind, pulls, solved, folder):
    recipe = Recipe.of(kind)
    torch.manual_seed(0)
    cascade = Cascade(recipe.settings(CascadeSettings))
    cascade.pulls = pulls
    schedule = replace(recipe.schedule(kind.partition("-")[2]), steps=STEPS)
    fit(
        cascade_task(cascade, solved),
        schedule,
        folder / f"{kind}-{pulls.__name__}.pt",
        Conditions(),
    )
    return cascade


def solve(problem, method, cascade):
    start = Start.matching(problem.pairs)
    if method == "optimise":
        transform = problem.optimised(start)
    else:
        prediction = CascadeField(cascade(), problem, start)
        if method == "adapt":
            prediction.adapt()
        transform = prediction.transform()
    return extrapolated(transform, problem.fixed.grid)


def mean_dice(problem, transform):
    return np.mean(
        list(outputs.dice_by_label(Registration(transform, problem, None, {}, None)).values())
    )


if __name__ == "__main__":
    region, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    if region == "lung":
        training = [LUNG / f"case{number:03d}" for number in range(32, 42)]
        cases = [(scans_of(f), lambda _, t, f=f: tre(t, landmarks_of(f))) for f in COPD]
    else:
        training = [ABDOMEN / f"label{number:04d}.nii.gz" for number in (1, 2, 3, 4, 5, 21, 22)]
        scans = [abdomen(number) for number in range(6, 11)]
        cases = [((scans[n - 1], scans[n]), mean_dice) for n in range(5)]
    _, solved = solve_pairs(training, Progress())
    row("TRE, mm" if region == "lung" else "Dice", *SPLATTING)
    for name, pulls in (("Backward", backward_pulls), ("Forward", splatting_pulls)):
        means = []
        for method in SPLATTING:
            kind = f"{region}-{'multistep' if method == 'multistep' else 'two-step'}"
            scores = []
            for pair, score in cases:
                problem = Problem(*pair, cpu)
                if name == "Backward":
                    warp_backward(problem)
                scores.append(
                    score(
                        problem,
                        solve(problem, method, partial(trained, kind, pulls, solved, folder)),
                    )
                )
            means.append(f"{np.mean(scores):.3f}")
        row(name, *means)
