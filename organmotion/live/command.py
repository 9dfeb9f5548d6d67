"""`organmotion live`, from a tracker, files and addresses to a finished run."""

import gc
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.image import Image
from organmotion.io.images import read_cine
from organmotion.io.results.json_csv import write_report
from organmotion.io.results.result_folder import running_folder
from organmotion.io.transforms import read_rigid
from organmotion.live.feed.decode import Names
from organmotion.live.feed.recording import read_recording
from organmotion.live.igtl.address import Address
from organmotion.live.igtl.sockets import Link, Port
from organmotion.live.log import FILES
from organmotion.live.protocol import OrganTracker
from organmotion.live.session import Session, Setup
from organmotion.live.targets import read_targets
from organmotion.live.tools.log import FILES as TOOL_FILES
from organmotion.progress import Progress
from organmotion.threads import one_blas_thread

_REPORT_EVERY_S = 1.0


@dataclass(frozen=True)
class LiveRunInputs:
    """The organ, its feed, and the files that align it and mark targets on it.

    The feed comes to the address `listen`, from the server `connect`, or from a `recording`. With
    a server, `listen` may still serve navigation.
    """

    tracker: OrganTracker
    listen: Address | None = None
    connect: Address | None = None
    recording: Path | None = None
    localisers: Sequence[Path] = ()
    transform: Path | None = None
    targets: Path | None = None
    landmark_space: str | None = None


@dataclass(frozen=True)
class LiveRunSettings:
    """The choices of a live run. `announce` hears each event in words, from any thread.

    `steering` is entered with the session when all is ready, and left when the feed ends. It is
    how a terminal or Slicer shows the run, aligns it and stops it.
    """

    names: Names = field(default_factory=Names)
    duration_s: float | None = None
    record: bool = False
    push: bool = False
    announce: Callable[[str], None] = lambda event: None
    steering: Callable[[Session], AbstractContextManager[object]] = nullcontext


def read_localiser(paths: Sequence[Path]) -> list[Image]:
    """Of a cine, the first frame is taken."""
    return [read_cine(path).frames()[0] for path in paths]


@contextmanager
def _steady_pace() -> Iterator[None]:
    """Keep out what stalls an update: a full garbage collection, page faults, spinning threads."""
    gc.freeze()
    # Once glibc has freed a block this large, it keeps smaller ones instead of unmapping them.
    np.empty(30 * 2**20, np.uint8)
    with one_blas_thread(), ExitStack() as undo:
        undo.callback(gc.unfreeze)
        # Only a tracker with networks has imported it.
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, usual := torch.get_num_threads())
            torch.set_num_threads(max(1, min(usual - 1, 4)))
        yield


def _report(session: Session, progress: Progress, finished: bool) -> dict[str, Any]:
    """Write `report.json` if the disk takes it, and give what it holds."""
    tracker, results = session.tracker, session.results(finished)
    seconds = progress.seconds | {"run": round(time.monotonic() - session.start, 3)}
    with suppress(OSError):
        return write_report(session.folder, results, tracker.settings(), tracker.device, seconds)
    return results


def _receive(
    session: Session,
    port: Port | None,
    server: Address | None,
    duration_s: float | None,
    progress: Progress,
) -> None:
    """Until the session is stopped, or the time is up."""
    with closing(Link(session.receiver, session.tell)) as link:
        link.start(port, server)
        if port is not None:
            session.tell(f"listening: {port.address}")
        end = time.monotonic() + (np.inf if duration_s is None else duration_s)
        due = 0.0
        while (now := time.monotonic()) < end and not session.stop.is_set():
            if not link.alive:
                raise RuntimeError("The receiver has failed.")
            if now > due:
                due = now + _REPORT_EVERY_S
                _report(session, progress, finished=False)
            session.turn()
    session.match_tools()


def run_live(
    inputs: LiveRunInputs, out: Path, settings: LiveRunSettings, progress: Progress
) -> dict[str, Any]:
    """Follow a feed until it is stopped. Every input is checked before anything is written."""
    if inputs.localisers and inputs.transform:
        raise InputError("Give --localiser or --transform, not both.")
    if settings.push and inputs.recording:
        raise InputError("--push has no peers with --play. Send the recording with `replay`.")
    tracker, port, found = inputs.tracker, None, None
    with ExitStack() as stack:
        if inputs.listen is not None:
            port = Port(inputs.listen)
            stack.callback(port.socket.close)
        with progress.stage("read"):
            localisers = read_localiser(inputs.localisers)
            targets = read_targets(tracker, inputs.targets, inputs.landmark_space)
            alignment = read_rigid(inputs.transform) if inputs.transform else None
            recorded = read_recording(inputs.recording) if inputs.recording else None
        with progress.stage("prepare"):
            tracker.prepare()
        stack.enter_context(_steady_pace())
        if localisers:
            with progress.stage("align"), blaming(inputs.localisers[0]):
                found = tracker.localise(localisers)
            alignment = found.alignment

        folder = stack.enter_context(running_folder(out, "live", FILES + TOOL_FILES))
        names = replace(settings.names, signals=tracker.signals)
        setup = Setup(folder, targets, names, settings.record, settings.announce, settings.push)
        session = Session(tracker, setup)
        try:
            with settings.steering(session):
                session.tell_notes(localisers)
                for reason in tracker.verdict.reasons:
                    session.tell(f"volumes withheld: {reason}")
                if alignment is not None:
                    session.align(alignment, found)
                if recorded is not None:
                    session.play(recorded)
                else:
                    _receive(session, port, inputs.connect, settings.duration_s, progress)
        finally:
            session.close()
            report = _report(session, progress, finished=True)
    return report
