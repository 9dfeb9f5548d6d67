"""A live run for Slicer, which steers it by requests and asks for each picture that it shows."""

import threading
import time
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from organmotion.cli.shared import Device, networks, tell_parent, tell_progress
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.rigid import Rigid
from organmotion.io.images import read_cine
from organmotion.live.command import LiveInputs, LiveJob, Source, read_localiser
from organmotion.live.feed.decode import Names
from organmotion.live.feed.items import Slices, When
from organmotion.live.handover import read_handover, write_handover
from organmotion.live.igtl.address import Address
from organmotion.live.igtl.sockets import Port
from organmotion.live.session import Session
from organmotion.live.simulator.scanner import Disturbance, Plane, long_axis_grid, scan
from organmotion.progress import Progress

_REPLAY_RATE, _LONGEST_WAIT_S = 25, 0.06


def _replay(path: Path, job: LiveJob, session: Session) -> None:
    """A short-axis and a long-axis plane through the cine, as a scanner would interleave them."""
    cine, heart = read_cine(path), job.tracker.heart
    alignment, mesh, stack = (
        session.follower.alignment,
        heart.mesh,
        cine.frames()[0].as_stack().grid,
    )
    centre = alignment(mesh.points[mesh.tets[mesh.labels == LV, 0]].mean(axis=0))
    grids = [stack.slice(int(np.clip(round(stack.to_index(centre)[2]), 0, stack.size[2] - 1)))]
    if stack.size[2] > 3:
        grids.append(long_axis_grid(centre, alignment.rotation @ heart.crop.grid.direction, "4ch"))
    start = time.monotonic()
    for at, image in scan([Plane(cine, grid) for grid in grids], _REPLAY_RATE, Disturbance()):
        if job.stop.wait(start + at - time.monotonic()):
            return
        now = time.monotonic()
        session.reception.put(Slices(When(now, now), image))


def _show(path: Path, session: Session) -> None:
    status, view, alignment = session.status(), session.view, session.follower.alignment
    if view is not None and "lv_ml" in status:
        position = view.position
        write_handover(path, view.image, vertices=position.vertices, targets=position.targets)
        status |= view.volumes_ml | {"time_s": position.moment - session.start}
    else:
        write_handover(path, session.follower.latest_image)
    tell_parent(view=status | {"alignment": alignment.matrix.tolist()})


def _answer(paths: SimpleQueue[Path | None], job: LiveJob, session: Session) -> None:
    """Each request waits a moment for an update that has not been shown yet."""
    try:
        while path := paths.get():
            session.updated.wait(_LONGEST_WAIT_S)
            session.updated.clear()
            _show(path, session)
    finally:
        job.stop.set()


def _obey(requests: SimpleQueue[Any], job: LiveJob, session: Session) -> None:
    paths: SimpleQueue[Path | None] = SimpleQueue()
    threading.Thread(target=_answer, args=(paths, job, session), daemon=True).start()
    try:
        while "stop" not in (request := requests.get()):
            ((word, value),) = request.items()
            if word == "view":
                paths.put(Path(value))
            elif word == "image":
                image, now = read_handover(Path(value))[0], time.monotonic()
                Path(value).unlink()
                if image is not None:
                    session.reception.put(Slices(When(now, now), image.as_stack()))
            elif word == "align":
                matrix = np.array(value)
                session.later(partial(session.align, Rigid(matrix[:3, :3], matrix[:3, 3])))
            elif word == "confirmed":
                session.later(partial(setattr, session, "confirmed", value))
            elif word == "localise":
                images = read_localiser([Path(value)]) if value else None
                session.later(partial(session.localise, images))
            elif word == "replay":
                replay = partial(_replay, Path(value), job, session)
                session.later(threading.Thread(target=replay, daemon=True).start)
    finally:
        paths.put(None)


def serve_live_view(settings: dict[str, Any], requests: SimpleQueue[Any]) -> None:
    listen, connect, targets = settings["listen"], settings["connect"], settings["targets"]
    port, server = listen and Port(Address.parse(listen)), connect and Address.parse(connect)
    source = Source(port, server, names=Names(settings["image_name"]))
    inputs = LiveInputs(
        Path(settings["heart"]),
        targets=targets and Path(targets),
        record=settings["record"],
        push=settings["push"],
    )
    chosen = networks(Device(settings["device"]), [*map(Path, settings["models"])])
    try:
        job = LiveJob(inputs, source, chosen, Progress(tell_progress))
        with job.opened(Path(settings["out"]), lambda event: tell_parent(event=event)) as session:
            session.confirmed = False
            threading.Thread(target=_obey, args=(requests, job, session), daemon=True).start()
            tell_parent(ready=True)
            job.run(session)
    finally:
        if source.port is not None:
            source.port.socket.close()
