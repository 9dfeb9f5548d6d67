"""A heart built from one short-axis frame, and then driven by real long-axis views alone."""

import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial.transform import Rotation

from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.networks.loader import Networks
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.heart.tracking.patient_alignment import localise
from organmotion.io.images import read_cine
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import Slices, When
from organmotion.live.follower import Follower
from organmotion.progress import Progress

from common import DATA, row

LONG_AXIS_SERIES = (6, 7, 8, 9, 10)


def read_bivme():
    """The short-axis cine, and each long-axis one by its series' number."""
    archive = DATA / "cardiac" / "bivme" / "patient1_dicom.tar.xz"
    with TemporaryDirectory() as name, tarfile.open(archive) as tar:
        tar.extractall(name, filter="data")
        views = {n: read_cine(next(Path(name).rglob(f"Se{n}"))) for n in LONG_AXIS_SERIES}
        return read_cine(Path(name)), views


def driven(tracker, views, together):
    """Vertices by frame and slices refused. Each frame shows all views, or the next in turn."""
    follower, frames, refused, count = Follower(tracker), [], 0, len(views[0])
    points = tracker.heart.mesh.points
    for frame in range(2 * count):
        for view in views if together else [views[frame % len(views)]]:
            slices = Slices(When(frame / 25, 0), view.frames()[frame % count])
            update = follower.follow(Batch([slices], [])).update
            refused += update is None
            points = update.points if update else points
        frames.append(points)
    return frames[count:], refused


def ef(volumes):
    return float(100 * (1 - volumes.min() / volumes.max()))


if __name__ == "__main__":
    networks, (stack, views) = Networks(), read_bivme()
    reference = analyse_cine(("bivme", stack), networks, Progress()).motion.lv_ml
    tracker = LiveHeartTracker(build_heart(stack.frames()[reference.argmax()], networks), networks)
    row("Views", "Correlation", "EF, %", "The stack's EF, %", "Refused")
    trials = [
        ("All five, each frame", LONG_AXIS_SERIES, True),
        ("All five, in turn", LONG_AXIS_SERIES, False),
    ]
    for label, series, together in trials + [
        (f"Series {n} alone", [n], True) for n in LONG_AXIS_SERIES
    ]:
        frames, refused = driven(tracker, [views[n] for n in series], together)
        volumes = np.array([tracker.surfaces.volume_ml(points, LV) for points in frames])
        row(
            label,
            f"{np.corrcoef(volumes, reference)[0, 1]:.3f}",
            ef(volumes),
            ef(reference),
            refused,
        )

    rest, turn = (
        tracker.heart.mesh.points,
        Rotation.from_rotvec((9, -8, 9), degrees=True).as_matrix(),
    )
    move = Rigid(turn, rest.mean(axis=0) - turn @ rest.mean(axis=0) + (18, -20, 13))
    scouts = [Image(views[n].array[0], move.grid(views[n].grid)) for n in (6, 7, 8)]
    misses = np.linalg.norm(localise(tracker, scouts).alignment(rest) - move(rest), axis=1)
    row("Three views as a localiser, after 30 mm and 15 degrees: mm off", float(misses.mean()))
