"""`organmotion live`, from files and addresses to a running session."""

import gc
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from organmotion.errors import InputError, blaming
from organmotion.geometry.image import Image
from organmotion.heart.building.folder import read_heart
from organmotion.heart.networks.loader import LIVE_MODELS, Networks
from organmotion.heart.representation.heart import Heart
from organmotion.heart.tracking.patient_alignment import localise
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.images import read_cine
from organmotion.io.results.json_csv import write_report
from organmotion.io.results.result_folder import running_folder
from organmotion.io.text.landmarks import Landmarks, read_landmarks
from organmotion.io.transforms import read_rigid
from organmotion.live.feed.decode import Names
from organmotion.live.feed.recording import read_recording
from organmotion.live.igtl.address import Address
from organmotion.live.igtl.sockets import Link, Port
from organmotion.live.log import FILES
from organmotion.live.session import Session, Setup
from organmotion.live.targets import Targets
from organmotion.progress import Progress

_REPORT_EVERY_S = 1.0


@dataclass(frozen=True)
class Source:
    """Where the feed comes from. With a `server`, the `port` may still serve navigation."""

    port: Port | None = None
    server: Address | None = None
    recording: Path | None = None
    names: Names = field(default_factory=Names)


@dataclass(frozen=True)
class LiveInputs:
    heart: Path
    localisers: Sequence[Path] = ()
    transform: Path | None = None
    targets: Path | None = None
    landmark_space: str | None = None
    record: bool = False
    push: bool = False


def read_localiser(paths: Sequence[Path]) -> list[Image]:
    """Of a cine, the first frame is taken."""
    return [read_cine(path).frames()[0] for path in paths]


def _targets(inputs: LiveInputs, heart: Heart) -> Targets:
    marked = Landmarks([], np.empty((0, 3)))
    if inputs.targets is not None:
        marked = read_landmarks(inputs.targets, inputs.landmark_space, heart.grid)
    with blaming(inputs.targets):
        return Targets(marked, heart.mesh.points)


@contextmanager
def _steady_pace() -> Iterator[None]:
    """Keep out what stalls an update: a full garbage collection, page faults, spinning threads."""
    usual = torch.get_num_threads()
    torch.set_num_threads(max(1, min(usual - 1, 4)))
    gc.freeze()
    # Once glibc has freed a block this large, it keeps smaller ones instead of unmapping them.
    np.empty(30 * 2**20, np.uint8)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        gc.unfreeze()
        torch.set_num_threads(usual)


class LiveJob:
    """Every input is checked before anything is written."""

    def __init__(
        self, inputs: LiveInputs, source: Source, networks: Networks, progress: Progress
    ) -> None:
        if inputs.localisers and inputs.transform:
            raise InputError("Give --localiser or --transform, not both.")
        if inputs.push and source.recording:
            raise InputError("--push has no peers with --play. Send the recording with `replay`.")
        self._inputs, self._source, self._networks = inputs, source, networks
        self._progress, self.stop = progress, threading.Event()
        with progress.stage("read"):
            heart, images = read_heart(inputs.heart), read_localiser(inputs.localisers)
            self._targets = _targets(inputs, heart)
            self._alignment = read_rigid(inputs.transform) if inputs.transform else None
            self._entries = read_recording(source.recording) if source.recording else None
        with progress.stage("prepare"):
            self.tracker = Tracker(heart, networks, live=True)
            self.tracker.prepare()
        self._localisers, self._found = images, None
        if images:
            with progress.stage("align"), blaming(inputs.localisers[0]), _steady_pace():
                self._found = localise(self.tracker, images)
            self._alignment = self._found.alignment

    @contextmanager
    def opened(self, out: Path, announce: Callable[[str], None]) -> Iterator[Session]:
        """On leaving, `report` is final."""
        inputs = self._inputs
        with running_folder(out, "live", FILES) as folder, _steady_pace():
            names = self._source.names
            setup = Setup(folder, self._targets, names, inputs.record, announce, inputs.push)
            session = Session(self.tracker, setup)
            try:
                session.tell_notes(self._localisers)
                for reason in self.tracker.verdict.reasons:
                    session.tell(f"volumes withheld: {reason}")
                if self._alignment is not None:
                    session.align(self._alignment, self._found)
                yield session
            finally:
                session.close()
                self._write_report(session, finished=True)

    def _write_report(self, session: Session, finished: bool) -> None:
        results = {"finished": finished, "state": session.told, **session.counts()}
        results |= session.verdict().report() | session.log.results()
        results["wrong_names"] = (finished and session.reception.wrong_names()) or None
        results |= {"alignment": session.alignment_facts, "targets": self._targets.names}
        self.report: dict[str, Any] = results
        precision = str(self._networks.live.reader.unet.head.weight.dtype).removeprefix("torch.")
        settings = {"precision": precision, "model_sha256": self._networks.hashes(LIVE_MODELS)}
        seconds = self._progress.seconds | {"run": round(time.monotonic() - session.start, 3)}
        with suppress(OSError):
            write_report(session.folder, results, settings, self._networks.device, seconds)

    def run(self, session: Session, duration_s: float | None = None) -> None:
        """Until `stop` is set, the time is up, or the recording ends."""
        source = self._source
        if self._entries is not None:
            session.play(self._entries, self.stop)
            return
        with ExitStack() as stack:
            link = stack.enter_context(closing(Link(session.reception, session.tell)))
            link.start(source.port, source.server)
            if source.port is not None:
                stack.callback(source.port.socket.close)
                session.tell(f"listening: {source.port.address}")
            end = time.monotonic() + (np.inf if duration_s is None else duration_s)
            due = 0.0
            while (now := time.monotonic()) < end and not self.stop.is_set():
                if not link.alive:
                    raise RuntimeError("The receiver has failed.")
                if now > due:
                    due = now + _REPORT_EVERY_S
                    self._write_report(session, finished=False)
                session.turn()
