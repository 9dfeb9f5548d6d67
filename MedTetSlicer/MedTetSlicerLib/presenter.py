"""The state and rules of the MedTetSlicer form."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from MedTetSlicerLib import results, stored
from MedTetSlicerLib.live_view import LiveView
from MedTetSlicerLib.logic import (
    HeartInputs,
    HeartResult,
    LiveInputs,
    MedTetSlicerLogic,
    TrackInputs,
)
from MedTetSlicerLib.parts import Look, colourings, set_look
from MedTetSlicerLib.segments import match_segments
from organmotion.errors import InputError, SeveralSeriesError
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Job
from organmotion.slicer_bridge.presenter import Action, Choices, Presenter
from organmotion.slicer_bridge.scene import from_scene, views
from organmotion.slicer_bridge.scene.record import Record
from organmotion.verdict import sentences

DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("scan", "segmentation", "heart", "observation", "table")),
    **dict.fromkeys(("live_volume", "targets", "localiser")),
    **{f"{structure}_segment": "" for structure in STRUCTURES},
    "long_axis": [],
    "align_slices": True,
    "slices": "",
    "column": "",
    "meaning": "lv_ml",
    "colour": "structure",
    "cutaway": False,
    "source": "listen",
    "address": "18944",
    "live_folder": "",
    "record": False,
    "push": False,
    "image_name": "",
}
_STATE_COLOURS = {"tracking": "#1e8e3e", "stale": "#707070", "lost": "#c5221f"}


def _failure(report: dict[str, Any]) -> list[str]:
    words = _("FAILED: {reasons}. The measures are withheld.")
    return [words.format(reasons="; ".join(report["reasons"]))] if report["reasons"] else []


class HeartPresenter(Presenter):
    """The heart form's settings, buttons and messages.

    Live measures go into `usual_folder`, unless the user names another.
    """

    def __init__(self, scene: Any, usual_folder: Path, python: str | None = None) -> None:
        super().__init__(scene, "MedTetSlicer", DEFAULTS)
        self._logic, self._usual_folder = MedTetSlicerLogic(scene, python), usual_folder
        self.view: LiveView | None = None
        self._seen: tuple[Any, Look] | None = None
        self._scan = self.settings["scan"]
        logic, build, track = self._logic, self._build_inputs, self._track_inputs
        ending = self._built, lambda result: results.arrange(Record(result.heart))
        self.actions = {
            "build": Action(lambda: build().check(), lambda: logic.job(build()), *ending),
            "track": Action(lambda: track().check(), lambda: logic.track_job(track()), *ending),
            "live": self._live_action(replay=False),
            "replay": self._live_action(replay=True),
        }

    def start(self, action: str) -> None:
        self._stop_playing()
        super().start(action)

    def needs_torch(self) -> bool:
        return True

    def _fields(self, *names: str) -> dict[str, Any]:
        return {name: self.settings[name] for name in (*names, "device", "model")}

    def _build_inputs(self) -> HeartInputs:
        segments = {structure: self.settings[f"{structure}_segment"] for structure in STRUCTURES}
        return HeartInputs(
            segments=segments, **self._fields("scan", "segmentation", "align_slices", "long_axis")
        )

    def _track_inputs(self) -> TrackInputs:
        return TrackInputs(
            **self._fields("heart", "observation", "slices", "table", "column", "meaning")
        )

    def _live_action(self, replay: bool) -> Action:
        def inputs() -> LiveInputs:
            settings = self.settings
            chosen = settings["observation"], settings["scan"]
            cine = next((node for node in chosen if node and from_scene.is_cine(node)), None)
            return LiveInputs(
                out=settings["live_folder"] or self._usual_folder,
                source="replay" if replay else settings["source"],
                images=cine if replay else settings["live_volume"],
                **self._fields("heart", "address", "targets", "record", "push", "image_name"),
            )

        def start() -> Job[Any]:
            self.view = self._logic.live(inputs())
            return self.view.job

        def finish(report: dict[str, Any]) -> str:
            words = _("Stopped after {updates} updates. The measures are in {folder}.")
            ended = words.format(updates=report["updates"], folder=inputs().out)
            return "\n".join(filter(None, [*_failure(report), ended, report["wrong_names"]]))

        return Action(lambda: inputs().check(), start, finish)

    @property
    def record(self) -> Record | None:
        return Record.chosen(self.settings["heart"])

    def _look(self) -> Look:
        return Look(self.settings["colour"], self.settings["cutaway"])

    def _stop_playing(self) -> None:
        for record in Record.every(self.scene, stored.KIND):
            for browser in record.all("browser"):
                browser.SetPlaybackActive(False)

    def _built(self, result: HeartResult) -> str:
        self.settings["heart"] = result.heart
        self.refresh()
        if self.correctable() is not None:
            self.correctable().SetDisplayVisibility(False)
        if result.browser is not None:
            result.browser.SetPlaybackActive(True)
        report, lines = result.report, [_("Added {name}.").format(name=result.heart.GetName())]
        if report.get("lv_ef_percent") is not None:
            words = _(
                "LV: EF {lv_ef_percent:.0f}%, EDV {lv_edv_ml:.0f} ml, ESV {lv_esv_ml:.0f} ml."
            )
            lines.append(words.format(**report))
        for key, name in (("mapse_mm", "MAPSE"), ("tapse_mm", "TAPSE")):
            if report.get(key) is not None:
                lines.append(f"{name} {report[key]:.0f} mm.")
        if report.get("tracking_model") == "live":
            lines.append(_("Some slices are not short-axis ones, so the live model tracked it."))
        elif "tracking_model" in report:
            lines.append(_("The motion model tracked it."))
        if report.get("misaligned_slices"):
            moved = _("Some slices were out of line, and were moved back.")
            left = _("Some slices are out of line. Tick Align slices to correct that.")
            lines.append(moved if report["slices_aligned"] else left)
        return "\n".join(_failure(report) + lines + sentences(report))

    def _segments(self) -> Choices:
        node = self.settings["segmentation"]
        return from_scene.segment_names(node) if node and from_scene.is_segmentation(node) else {}

    def _columns(self) -> list[str]:
        return from_scene.table_columns(self.settings["table"]) if self.settings["table"] else []

    def choices(self) -> dict[str, Choices]:
        node, names = self.settings["segmentation"], self._segments()
        matched, choices = match_segments(node) if names else {}, super().choices()
        for structure in STRUCTURES:
            found = names.get(matched.get(structure, ""))
            label = _("Matched: {name}").format(name=found) if found else _("Choose")
            choices[f"{structure}_segment"] = {"": label, **names}
        return choices | {
            "column": {"": _("Choose"), **{column: column for column in self._columns()}},
            "meaning": {
                "lv_ml": _("LV volume (ml)"),
                "rv_ml": _("RV volume (ml)"),
                "phase": _("Phase (0 to 1)"),
            },
            "colour": colourings(),
            "source": {
                "listen": _("Listen for a scanner"),
                "connect": _("Connect to a server"),
                "volume": _("Follow a volume in the scene"),
            },
        }

    def shown_fields(self) -> dict[str, bool]:
        """Fields that mean nothing for the present choices are hidden."""
        by_volume, table = self.settings["source"] == "volume", bool(self.settings["table"])
        shown = {f"{structure}_segment": bool(self._segments()) for structure in STRUCTURES}
        return shown | {
            "column": table,
            "meaning": table,
            "address": not by_volume,
            "live_volume": by_volume,
        }

    def refresh(self) -> None:
        settings, record = self.settings, self.record
        for structure in STRUCTURES:
            if settings[f"{structure}_segment"] not in self._segments():
                settings[f"{structure}_segment"] = ""
        if settings["colour"] not in colourings():
            settings["colour"] = DEFAULTS["colour"]
        if settings["column"] not in self._columns():
            settings["column"] = (
                settings["meaning"] if settings["meaning"] in self._columns() else ""
            )
        if settings["scan"] is not self._scan:
            # Views belong to their scan.
            self._scan, settings["long_axis"] = (
                settings["scan"],
                self._logic.views_of(settings["scan"]),
            )
        seen, self._seen = self._seen, (settings["heart"], self._look())
        if record is not None and self.live is None and seen != self._seen:
            if seen is not None and seen[0] is not record.node:
                results.show(record, self._look())
            else:
                set_look(record, self._look())

    def open(self, path: str, pick: Callable[[list[str]], int | None]) -> None:
        """`pick` lets the user choose among a DICOM folder's series, by its place in a list."""
        if not path:
            return
        try:
            self.settings["scan"] = self.settings["observation"] = node = self._logic.load(path)
        except SeveralSeriesError as error:
            if (place := pick(error.choices)) is not None:
                self.open(f"{path}#{place + 1}", pick)
        except InputError as error:
            self.message = str(error)
        else:
            self.message, self.settings["segmentation"] = self._logic.notes_on(node), None
            views.show_layers(self.scene, [(from_scene.shown_volume(node), 1)])

    def correctable(self) -> Any:
        """The segmentation to edit: the heart's own, or else the one that it was built from."""
        node = (self.record and self.record.get("segmentation")) or self.settings["segmentation"]
        return node if node and from_scene.is_segmentation(node) else None

    def correct(self) -> tuple[Any, Any]:
        """Get ready for Segment Editor and the next Build. Returns what to edit, and on what."""
        node, record = self.correctable(), self.record
        self.settings["segmentation"] = node
        self._stop_playing()
        if record is not None:
            set_look(record, None)
            if record.get("browser") is not None:
                record.get("browser").SetSelectedItemNumber(record.facts["built_on_frame"])
        node.SetDisplayVisibility(True)
        return node, from_scene.shown_volume(self.settings["scan"])

    def report(self) -> str | None:
        return self.record.text("report") if self.record else None

    @property
    def live(self) -> LiveView | None:
        """The live view, while it runs and has something to show."""
        view = self.view
        return view if view and view.job is self.job and view.nodes else None

    def progress(self) -> tuple[str, float]:
        return ("", 0) if self.live else super().progress()

    def steer(self, word: str) -> None:
        """`confirm`, `adjust`, `find` or `stop`."""
        view = self.live
        if view is None:
            return
        try:
            if word == "find":
                view.find_alignment(self.settings["localiser"])
            else:
                {"confirm": view.confirm, "adjust": view.adjust, "stop": view.stop}[word]()
        except InputError as error:
            view.event = str(error)

    def indicator(self) -> tuple[str, str, str]:
        """The state in a word, its colour, and a line of detail."""
        view = self.live
        if view is None:
            return _("OFF"), _STATE_COLOURS["stale"], ""
        word, detail = {
            "aligning": (
                _("ALIGN"),
                _("Do the blue outlines fit? Drag them or press Find, then Confirm."),
            ),
            "waiting": (_("WAITING"), _("No slice has come yet.")),
            "tracking": (_("TRACKING"), ""),
            "stale": (_("STALE"), _("The feed has stopped or frozen. The mesh is old.")),
            "lost": (_("LOST"), _("The slices do not fit. Adjust the alignment.")),
        }[view.state]
        if view.measures:
            words = _("{updates_per_second:.0f}/s, delay {latency_ms:.0f} ms, LV {lv}")
            lv_ml = view.measures["lv_ml"]
            detail = words.format(
                **view.measures, lv=f"{lv_ml:.0f} ml" if lv_ml else _("not known")
            )
        return word, _STATE_COLOURS.get(view.state, "#1a73e8"), f"{detail}\n{view.event}"
