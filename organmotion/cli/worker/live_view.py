"""A live run for Slicer, which steers it by requests and asks for each picture that it shows."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from organmotion.cli.shared import Device, live_tracker, tell_parent, tell_progress
from organmotion.geometry.grid import Grid
from organmotion.geometry.planes import body_plane
from organmotion.geometry.rigid import Rigid
from organmotion.heart.representation.long_axis_planes import long_axis_plane
from organmotion.io.images import read_cine
from organmotion.live import view_requests as asked
from organmotion.live.command import LiveRunInputs, LiveRunSettings, read_localiser, run_live
from organmotion.live.feed.decode import Names
from organmotion.live.feed.items import Slices, ToolTip, When, plain_name
from organmotion.live.feed.staleness import State
from organmotion.live.handover import read_handover, write_handover
from organmotion.live.igtl.address import Address
from organmotion.live.session import Session
from organmotion.live.simulator.scanner import Disturbance, Plane, scan
from organmotion.progress import Progress

_REPLAY_RATE, _LONGEST_WAIT_S = 25, 0.06


def _planes(stack: Grid, session: Session) -> list[Grid]:
    """A heart's short and long axes, or a sagittal and a coronal plane. Few slices give one."""
    organ, alignment = session.tracker.organ, session.follower.alignment
    centre = alignment(session.tracker.centre)
    middle = stack.slice(int(np.clip(round(stack.to_index(centre)[2]), 0, stack.size[2] - 1)))
    if stack.size[2] <= 3:
        return [middle]
    if organ.has_field:
        return [body_plane(name, stack, centre) for name in ("sagittal", "coronal")]
    from organmotion.heart.representation.heart import Heart

    assert isinstance(organ, Heart)
    return [middle, alignment.grid(long_axis_plane(organ, "4ch"))]


def _replay(path: Path, session: Session) -> None:
    """Planes through the cine, as a scanner would interleave them."""
    cine = read_cine(path)
    grids = _planes(cine.frames()[0].as_stack().grid, session)
    start = time.monotonic()
    for at, image in scan([Plane(cine, grid) for grid in grids], _REPLAY_RATE, Disturbance()):
        if session.stop.wait(start + at - time.monotonic()):
            return
        now = time.monotonic()
        session.receiver.put(Slices(When(now, now), image))


def _show(path: Path, session: Session) -> None:
    status, latest, alignment = session.status(), session.latest, session.follower.alignment
    lesions = session.tools.guidance.lesions.copy()
    if latest is not None and status["state"] is State.tracking:
        position = latest.position
        places = {"targets": position.targets, "lesions": position.lesions.points}
        write_handover(path, latest.image, vertices=position.vertices, **places)
        lesions = lesions[: len(position.lesions.names)]
        status |= latest.volumes_ml | {"time_s": position.moment - session.start}
        status["shift_mm"] = latest.shift
        if position.uncertainty_mm is not None:
            status["uncertainty_mm"] = position.uncertainty_mm.tolist()
    else:
        write_handover(path, session.follower.latest_image)
    status["lesions"] = [lesion.name for lesion in lesions]
    status["lesions_built"] = [lesion.tissue.built.tolist() for lesion in lesions]
    status["tools"] = {
        name: {key: np.asarray(value).tolist() for key, value in vars(reading).items()}
        for name, reading in session.tools.current(time.monotonic()).items()
    }
    tell_parent(view=status | {"alignment": alignment.matrix.tolist()})


def _answer(paths: SimpleQueue[Path | None], session: Session) -> None:
    """Each request waits a moment for an update that has not been shown yet."""
    try:
        while path := paths.get():
            session.updated.wait(_LONGEST_WAIT_S)
            session.updated.clear()
            _show(path, session)
    finally:
        session.stop.set()


def _obey(requests: SimpleQueue[Any], session: Session) -> None:
    paths: SimpleQueue[Path | None] = SimpleQueue()
    threading.Thread(target=_answer, args=(paths, session), daemon=True).start()
    try:
        while True:
            match asked.steering_of(requests.get()):
                case asked.ShowUpdate(path):
                    paths.put(Path(path))
                case asked.FeedImage(path):
                    image, now = read_handover(Path(path))[0], time.monotonic()
                    Path(path).unlink()
                    if image is not None:
                        session.receiver.put(Slices(When(now, now), image.as_stack()))
                case asked.FeedTool(name, tip) if np.isfinite(tip).all():
                    when = When(now := time.monotonic(), now)
                    session.receiver.put(ToolTip(when, plain_name(name), np.array(tip, float)))
                case asked.MarkLesion(name, tool):
                    session.mark(name, tool)
                case asked.ReplayCine(path):
                    replay = partial(_replay, Path(path), session)
                    session.later(threading.Thread(target=replay, daemon=True).start)
                case asked.SetAlignment(rows):
                    matrix = np.array(rows)
                    session.later(partial(session.align, Rigid(matrix[:3, :3], matrix[:3, 3])))
                case asked.FindAlignment(localiser):
                    images = read_localiser([Path(localiser)]) if localiser else None
                    session.later(partial(session.localise, images))
                case asked.ConfirmAlignment(confirmed):
                    session.later(partial(setattr, session, "confirmed", confirmed))
                case asked.StopRun():
                    return
    finally:
        paths.put(None)


@contextmanager
def _steered(requests: SimpleQueue[Any], session: Session) -> Iterator[None]:
    session.confirmed = False
    threading.Thread(target=_obey, args=(requests, session), daemon=True).start()
    tell_parent(ready=True)
    yield


def serve_live_view(fields: dict[str, Any], requests: SimpleQueue[Any]) -> None:
    """Run the view whose `ViewSettings` have these fields, until it is told to stop."""
    view, progress = asked.ViewSettings(**fields), Progress(tell_progress)
    listen, connect = (Address.parse(a) if a else None for a in (view.listen, view.connect))
    tracker = live_tracker(
        Path(view.heart), Device(view.device), [*map(Path, view.models)], progress
    )
    targets = Path(view.targets) if view.targets else None
    settings = LiveRunSettings(
        Names(view.image_name, tools=view.tool_name),
        record=view.record,
        push=view.push,
        announce=lambda event: tell_parent(event=event),
        steering=partial(_steered, requests),
    )
    inputs = LiveRunInputs(tracker, listen, connect, targets=targets)
    run_live(inputs, Path(view.out), settings, progress)
