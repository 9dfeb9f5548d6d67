"""Steering a live run in the worker, and bringing each of its pictures into the scene."""

import time
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from MedTetSlicerLib import stored
from MedTetSlicerLib.exports import export_targets
from MedTetSlicerLib.inputs import LiveInputs
from MedTetSlicerLib.live_scene import LiveScene
from MedTetSlicerLib.live_tools import STALE, ToolFeed
from organmotion.errors import InputError
from organmotion.geometry.rigid import Rigid
from organmotion.io.images import read_image, write_cine
from organmotion.io.results.json_csv import read_json
from organmotion.io.text.landmarks import Landmarks, read_landmarks
from organmotion.live import view_requests as asked
from organmotion.live.feed.items import plain_name
from organmotion.live.feed.staleness import State
from organmotion.live.handover import read_handover, write_handover
from organmotion.slicer_bridge.job import Job, Steps, all_or_nothing, aside, model_folders
from organmotion.slicer_bridge.scene import from_scene

_ANSWER_WITHIN_S = 0.25


def _alike(first: Rigid, second: Rigid) -> bool:
    return bool(np.allclose(first.matrix, second.matrix, atol=1e-4))


class LiveView:
    """A live run in the scene. Each `job.advance()` shows what is new; `stop` ends the job.

    `state` is `starting`, `aligning`, or one of the engine's. `measures` is empty unless it is
    `tracking`. `event` is the last thing that happened, in words. An organ's measures have each
    of its `targets`' `uncertainty_mm`, unless it has failed: `reasons` then say why.

    `tools` has each tool's reading by its name, and `lesions` the names of the marks.
    """

    def __init__(self, scene: Any, python: str | None, inputs: LiveInputs) -> None:
        self._scene, self._inputs = scene, inputs
        self.job: Job[dict[str, Any]] = Job(python, self._steps)
        self.nodes: LiveScene | None = None
        self.state, self.event = "starting", ""
        self.targets: Landmarks | None = None
        self._built, self.out = inputs.built(), inputs.out
        self.reasons: list[str] = []
        self.measures: dict[str, Any] = {}
        self._agreed, self._confirmed, self._seeking = Rigid(), False, False
        self._asked: float | None = None
        self._shown: object = None
        self._localiser: Steps[Path] | None = None
        self._volume_time, self._sent = 0, Path()
        self._numbers = count()
        self.tools: dict[str, dict[str, Any]] = {}
        self.lesions: list[str] = []
        self._tool = inputs.tool and ToolFeed(inputs.tool)

    def _send(self, message: asked.Steering) -> None:
        if self.job.worker is not None:
            self.job.worker.send(asked.steering_request(message))

    def confirm(self) -> None:
        """Track with the alignment as it stands in the scene."""
        if self.nodes is not None:
            if not _alike(self.nodes.placement(), self._agreed):
                self._agreed = self.nodes.placement()
                self._send(asked.SetAlignment(self._agreed.matrix.tolist()))
            self._confirmed, self._seeking = True, False
            self._send(asked.ConfirmAlignment(True))
            self._set_state(State.waiting)
            self.nodes.set_handles(False)

    def adjust(self) -> None:
        """Show the mesh as built, with handles to drag it by."""
        if self.nodes is not None:
            self._confirmed = False
            self._send(asked.ConfirmAlignment(False))
            self._set_state("aligning")
            self.nodes.come_to_rest()
            self.nodes.set_handles(True)

    def find_alignment(self, localiser: Any = None) -> None:
        """On a volume, or else on the feed's last few seconds. It then waits to be confirmed."""
        image = None if localiser is None else from_scene.volume_image(localiser)
        self.adjust()
        self._seeking = True
        if image is None:
            self._send(asked.FindAlignment(None))
        else:
            self._localiser = self.job.exported(localiser, image)

    def mark(self, name: str = "") -> None:
        """Ask for a lesion at the tool's tip. `event` will say what came of it."""
        self._send(asked.MarkLesion(name, plain_name(self._tool.name) if self._tool else ""))

    def _set_tools(self, tools: dict[str, dict[str, Any]]) -> None:
        changed, self.tools = tools != self.tools, tools
        if changed and self.nodes is not None and self.nodes.whole():
            self.nodes.tools.show_tools(tools)

    def stop(self) -> None:
        self._send(asked.StopRun())

    def _set_state(self, state: str) -> None:
        changed, self.state = state != self.state, state
        if state != State.tracking:
            self.measures = {}
        if changed and self.nodes is not None and self.nodes.whole():
            self.nodes.set_state(state)

    def _steps(self, job: Job[dict[str, Any]]) -> Steps[dict[str, Any]]:
        inputs, built, targets_file = self._inputs, self._built, None
        if inputs.targets is not None:
            self.targets, targets_file = export_targets(
                job, inputs.targets, stored.placement(built)
            )
        folder = yield from stored.unpack(built, job.folder / "built")
        self.reasons = stored.reasons_in(folder)
        settings = asked.ViewSettings(
            heart=str(folder),
            out=str(inputs.out),
            listen=inputs.address if inputs.source == "listen" else None,
            connect=inputs.address if inputs.source == "connect" else None,
            targets=str(targets_file) if targets_file else None,
            image_name=inputs.image_name.strip() or "*",
            tool_name=inputs.tool_name.strip() or "*",
            record=inputs.record,
            push=inputs.push,
            device=inputs.device,
            models=[*map(str, model_folders(inputs.model))],
        )
        try:
            yield from job.request(settings.request(), self._hear)
        finally:
            self._set_state(State.stale)
            self._set_tools(dict.fromkeys(self.tools, STALE))
            if self.nodes is not None and self.nodes.whole():
                self.nodes.set_handles(False)
                self._show_marks(True)
        report = read_json(Path(inputs.out) / "report.json")
        if len(report["lesions"]) > len(self.lesions) and self.nodes and self.nodes.whole():
            self.lesions, marks = (
                report["lesions"],
                read_landmarks(Path(inputs.out) / "lesions.csv"),
            )
            self.nodes.tools.keep_lesions(Landmarks(self.lesions, marks.points))
            self.nodes.tools.set_current(False)
        return report

    def _show_marks(self, shown: bool) -> None:
        """The user's own points stand still, and must not be taken for the moving ones."""
        if self._inputs.targets is not None:
            self._inputs.targets.SetDisplayVisibility(shown)

    def _build(self) -> Steps[LiveScene]:
        folder = self.job.folder / "built"
        mesh = stored.mesh_in(folder)
        yield
        nodes = LiveScene(self._built, mesh, self.targets)
        if not len(mesh.tets):
            nodes.add_scan((yield from aside(read_image, folder / "reference.nrrd")))
        yield from nodes.build()
        return nodes

    def _begin(self) -> Steps[None]:
        self.nodes = yield from all_or_nothing(self._scene, self._build())
        self._show_marks(False)
        self.adjust()
        if self._inputs.source == "replay":
            self.confirm()
            path = self.job.folder / "cine.nrrd"
            cine = yield from from_scene.sequence_cine(self._inputs.images)
            yield from aside(write_cine, path, cine)
            self._send(asked.ReplayCine(str(path)))

    def _hear(self, event: dict[str, Any]) -> Steps[None]:
        if "ready" in event:
            yield from self._begin()
        elif event.get("event", State.waiting) not in list(State):
            words = event["event"]
            self.event = words.replace("_", " ") if words.startswith("rejected") else words
        if self.nodes is None:
            return
        if not self.nodes.whole():
            self.stop()
        elif "view" in event:
            self._asked = None
            self._show(self.nodes, event["view"])
        elif not event:
            yield from self._send_localiser()
            if self.nodes.whole():
                self._between_pictures(self.nodes)

    def _send_localiser(self) -> Steps[None]:
        """It is written while the window redraws. An alignment confirmed meanwhile stands."""
        export, self._localiser = self._localiser, None
        try:
            if export is not None:
                path = yield from export
                if self._seeking:
                    self._send(asked.FindAlignment(str(path)))
        except InputError as error:
            self.event = str(error)

    def _between_pictures(self, nodes: LiveScene) -> None:
        now = time.monotonic()
        if self._confirmed and not _alike(nodes.placement(), self._agreed):
            self.adjust()
        if self._asked is None:
            self._asked = now
            self._send(asked.ShowUpdate(str(self.job.folder / "view.npz")))
        elif now - self._asked > _ANSWER_WITHIN_S:
            self._set_tools(dict.fromkeys(self.tools, STALE))
            if self.state == State.tracking:
                self._set_state(State.stale)
        if self._tool and (tip := self._tool.new_tip()):
            self._send(asked.FeedTool(self._tool.name, tip))
        if self._inputs.source == "volume":
            self._pass_on(self._inputs.images)

    def _pass_on(self, volume: Any) -> None:
        """What the volume held at the start may be old, so only its changes count."""
        voxels = volume.GetImageData()
        changed = voxels.GetMTime() if voxels else 1
        if self._volume_time and changed > self._volume_time:
            if self._sent.is_file():
                return
            self._sent = self.job.folder / f"image{next(self._numbers)}.npz"
            try:
                write_handover(self._sent, from_scene.volume_image(volume))
                self._send(asked.FeedImage(str(self._sent)))
            except InputError as error:
                self.event = str(error)
        self._volume_time = changed

    def _show(self, nodes: LiveScene, view: dict[str, Any]) -> None:
        image, arrays = read_handover(self.job.folder / "view.npz")
        if self.reasons:
            view.pop("uncertainty_mm", None)
        matrix = np.array(view.pop("alignment"))
        engines = Rigid(matrix[:3, :3], matrix[:3, 3])
        if self._seeking and not _alike(engines, self._agreed):
            self._agreed, self._seeking = engines, False
            nodes.set_alignment(engines)
        current = "vertices" in arrays and self._confirmed and _alike(engines, self._agreed)
        if self._confirmed:
            self._set_state(view["state"] if current or "vertices" not in arrays else State.waiting)
        self._show_tools(nodes, view, current)
        stamp = view.get("time_s"), image and image.array.tobytes()
        if stamp == self._shown:
            self.measures = view if current else {}
            return
        self._shown = stamp
        if image is not None:
            nodes.show_slice(image)
        if current:
            self.measures, back = view, engines.inverse()
            targets = back(arrays["targets"])
            nodes.move(back(arrays["vertices"]), targets, view.get("uncertainty_mm"))
            nodes.tools.move_lesions(back(arrays["lesions"]))
            nodes.plot(view, targets)

    def _show_tools(self, nodes: LiveScene, view: dict[str, Any], current: bool) -> None:
        """Distances are shown only to a mesh that is current, and whose alignment is confirmed."""
        tools, names, built = view.pop("tools"), view.pop("lesions"), view.pop("lesions_built")
        if not current:
            tools = {name: {k: tool[k] for k in ("state", "tip")} for name, tool in tools.items()}
        self._set_tools(tools)
        if len(names) > len(self.lesions):
            self.lesions = names
            nodes.tools.keep_lesions(Landmarks(names, np.array(built)))
            nodes.tools.set_current(current)
