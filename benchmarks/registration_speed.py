"""The whole `register` command beside its peers, in one run.

    python benchmarks/registration_speed.py [PEER[=PYTHON]...]

Peers are elastix (the default), ants and convexadam. PYTHON is an interpreter that has the peer.
"""

import sys

import numpy as np

from organmotion.io.data_sets.pair_folders import images_in, landmarks_in

from common import COPD, DATA, landmarks_of, printed_tre, row, timed_command, timed_peer

if __name__ == "__main__":
    row("Pair", "Program", "TRE, mm", "Seconds", "Peak MB", "Times ours")
    for folder in (COPD[0], DATA / "registration" / "lung_ct"):
        images, (first, second) = images_in(folder), landmarks_in(folder)
        scored = ["--fixed-landmarks", first, "--moving-landmarks", second]
        ours = timed_command("register", *images, *scored, runs=5)
        row(folder.name, "OrganMotion", printed_tre(ours), *ours[:2], 1)
        mask = [word for path in folder.glob("fixed_mask.*") for word in ("--mask", path)]
        for peer in sys.argv[1:] or ["elastix"]:
            starts, ends = landmarks_of(folder)
            moved, run = timed_peer(peer, images, starts, *mask)
            error = float(np.linalg.norm(moved - ends, axis=1).mean())
            row(folder.name, peer.partition("=")[0], error, *run[:2], run.seconds / ours.seconds)
