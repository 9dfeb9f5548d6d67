"""The whole `register` command beside its peers, in one run.

    python benchmarks/registration_speed.py [PEER[=PYTHON]...]

Peers are elastix (the default), ants and convexadam. PYTHON is an interpreter that has the peer.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from organmotion.io.data_sets.pair_folders import images_in, landmarks_in

from common import COPD, DATA, landmarks_of, row, timed_command, timed_process

if __name__ == "__main__":
    row("Pair", "Program", "TRE, mm", "Seconds", "Peak MB", "Times ours")
    for folder in (COPD[0], DATA / "registration" / "lung_ct"):
        images, (first, second) = images_in(folder), landmarks_in(folder)
        scored = ["--fixed-landmarks", first, "--moving-landmarks", second]
        ours = timed_command("register", *images, *scored, runs=5)
        row(folder.name, "OrganMotion", ours.output.split()[1], *ours[:2], 1)
        mask = [word for path in folder.glob("fixed_mask.*") for word in ("--mask", path)]
        for peer in sys.argv[1:] or ["elastix"]:
            name, _, python = peer.partition("=")
            with TemporaryDirectory() as scratch:
                np.save(points := Path(scratch) / "points.npy", landmarks_of(folder))
                script = Path(__file__).with_name("peers.py")
                run = timed_process(python or sys.executable, script, name, *images, points, *mask)
            row(
                folder.name,
                name,
                float(run.output.split()[-1]),
                *run[:2],
                run.seconds / ours.seconds,
            )
