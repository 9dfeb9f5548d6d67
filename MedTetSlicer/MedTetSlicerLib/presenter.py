"""The state and rules of the MedTetSlicer form."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from MedTetSlicerLib import showing, stored, wording
from MedTetSlicerLib.heart.segments import match_segments
from MedTetSlicerLib.heart.simulation import FORMATS, ExportInputs
from MedTetSlicerLib.live_view import LiveView
from MedTetSlicerLib.logic import (
    HeartInputs,
    HeartResult,
    LiveInputs,
    MedTetSlicerLogic,
    OrganInputs,
    OrganResult,
    OrganTrackInputs,
    PaintInputs,
    PaintResult,
    TrackInputs,
)
from MedTetSlicerLib.parts import PAINT, STRAINS, Look, colourings, set_look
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
    **dict.fromkeys(("organ", "organ_targets", "live_volume", "targets", "localiser", "tool")),
    "subject": stored.HEART,
    "phases": [],
    "reference_frame": "0",
    "transforms": False,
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
    "tool_name": "",
    **dict.fromkeys(("paint_image", "align_by")),
    "threshold": "",
    "align_paint": True,
    "export_format": "opencarp",
    "element_size": "1.5",
    "export_frames": True,
    "export_folder": "",
}
_HEARTS_FIELDS = (
    *("heart", "long_axis", "align_slices", "cutaway", "targets", "model"),
    *("paintSection", "threshold", "align_paint", "align_by"),
    *("exportSection", "export_frames", "export_folder"),
)
_ELEMENT_SIZES_MM = ("1", "1.25", "1.5", "2", "2.5", "3", "4", "5")
_ORGANS_FIELDS = ("organ", "organ_targets", "transforms")
# The saved scene knows which scan its ticks and its reference frame were chosen for.
_SETTLED = "settled_scan"


def _node_of(result: HeartResult | OrganResult) -> Any:
    return result.organ if isinstance(result, OrganResult) else result.heart


class MedTetPresenter(Presenter):
    """The form's settings, buttons and messages. `subject` says whether they are a heart's.

    Live measures go into `usual_folder`, unless the user names another.
    """

    def __init__(self, scene: Any, usual_folder: Path, python: str | None = None) -> None:
        super().__init__(scene, "MedTetSlicer", DEFAULTS)
        self._logic, self._usual_folder = MedTetSlicerLogic(scene, python), usual_folder
        self.view: LiveView | None = None
        self._seen: tuple[Any, Look] | None = None
        self._unpainted: PaintResult | None = None
        if self.settings.node.GetNodeReference(_SETTLED) is None:
            self._settle()
        ending = self._built, lambda result: showing.arrange(Record(_node_of(result)))
        self.actions = {
            "build": Action(lambda: self._build_inputs().check(), self._build_job, *ending),
            "track": Action(lambda: self._track_inputs().check(), self._track_job, *ending),
            "paint": Action(
                lambda: self._paint_inputs().check(),
                lambda: self._logic.paint_job(self._paint_inputs()),
                self._painted,
            ),
            "export": Action(
                lambda: self._export_inputs().check(),
                lambda: self._logic.export_job(self._export_inputs()),
                wording.of_export,
            ),
            "live": self._live_action(replay=False),
            "replay": self._live_action(replay=True),
        }

    def start(self, action: str) -> None:
        self._stop_playing()
        super().start(action)

    @property
    def is_organ(self) -> bool:
        return bool(self.settings["subject"] == stored.ORGAN)

    def needs_torch(self) -> bool:
        return not self.is_organ or self.settings["device"] == "cuda"

    def _fields(self, *names: str) -> dict[str, Any]:
        return {name: self.settings[name] for name in names}

    def _phases(self) -> list[Any]:
        """The ticked volumes as they are listed, from the scan on, since a breath is a cycle."""
        scan, ticked = self.settings["scan"], self.settings["phases"]
        if scan is None or from_scene.is_cine(scan):
            return []
        listed = [node for node in self.scene.GetNodes() if node is scan or node in ticked]
        return listed[listed.index(scan) + 1 :] + listed[: listed.index(scan)]

    def _build_inputs(self) -> HeartInputs | OrganInputs:
        settings, fields = self.settings, self._fields("scan", "segmentation", "device")
        if self.is_organ:
            return OrganInputs(
                targets=settings["organ_targets"],
                phases=self._phases(),
                reference_frame=int(settings["reference_frame"]),
                transforms=settings["transforms"],
                **fields,
            )
        segments = {structure: settings[f"{structure}_segment"] for structure in STRUCTURES}
        fields |= self._fields("align_slices", "long_axis", "model")
        return HeartInputs(segments=segments, **fields)

    def _track_inputs(self) -> TrackInputs | OrganTrackInputs:
        fields = self._fields("observation", "slices", "table", "column", "meaning")
        if self.is_organ:
            return OrganTrackInputs(self._chosen, targets=self.settings["organ_targets"], **fields)
        return TrackInputs(**fields, **self._fields("heart", "device", "model"))

    def _build_job(self) -> Job[Any]:
        inputs, logic = self._build_inputs(), self._logic
        return logic.organ_job(inputs) if isinstance(inputs, OrganInputs) else logic.job(inputs)

    def _track_job(self) -> Job[Any]:
        inputs = self._track_inputs()
        if isinstance(inputs, OrganTrackInputs):
            return self._logic.organ_track_job(inputs)
        return self._logic.track_job(inputs)

    def _paint_inputs(self) -> PaintInputs:
        settings = self.settings
        return PaintInputs(
            image=settings["paint_image"],
            threshold=settings["threshold"].strip() or "fwhm",
            align=settings["align_paint"],
            **self._fields("heart", "align_by"),
        )

    def _painted(self, result: PaintResult) -> str:
        self._unpainted = result if result.scar is None else None
        if result.scar is not None:
            self.settings["heart"], self.settings["colour"] = result.heart, PAINT
            showing.show(Record(result.heart), self._look())
            views.show_beside(self.scene, result.scar)
        return "\n".join(wording.of_paint(result.report) + sentences(result.report))

    def scar_report(self) -> str | None:
        """Of the chosen heart's last painting, even if that failed."""
        if self._unpainted is not None and self._unpainted.heart is self._chosen:
            return self._unpainted.page
        return self.record.text("scar_report") if self.record else None

    def _export_inputs(self) -> ExportInputs:
        """Each export gets a new folder."""
        settings, kind = self.settings, self.settings["export_format"]
        parent = Path(
            settings["export_folder"] or self._usual_folder.with_name("OrganMotion exports")
        )
        out = next(path for n in count(1) if not os.path.lexists(path := parent / f"{kind}-{n}"))
        size_mm = float(settings["element_size"])
        return ExportInputs(settings["heart"], out, kind, size_mm, settings["export_frames"])

    def _live_action(self, replay: bool) -> Action:
        def inputs() -> LiveInputs:
            settings = self.settings
            stored.check(self._chosen, settings["subject"])
            chosen = settings["observation"], settings["scan"]
            cine = next((node for node in chosen if node and from_scene.is_cine(node)), None)
            return LiveInputs(
                self._chosen,
                out=settings["live_folder"] or self._usual_folder,
                source="replay" if replay else settings["source"],
                images=cine if replay else settings["live_volume"],
                targets=settings["organ_targets" if self.is_organ else "targets"],
                model="" if self.is_organ else settings["model"],
                **self._fields("address", "record", "push", "image_name", "device"),
                **self._fields("tool", "tool_name"),
            )

        def start() -> Job[Any]:
            self.view = self._logic.live(inputs())
            return self.view.job

        def finish(report: dict[str, Any]) -> str:
            words = _("Stopped after {updates} updates. The measures are in {folder}.")
            ended = words.format(updates=report["updates"], folder=self.view and self.view.out)
            lines = [*wording.failure(report["reasons"]), ended, report["wrong_names"]]
            return "\n".join(filter(None, lines))

        return Action(lambda: inputs().check(), start, finish)

    @property
    def _chosen(self) -> Any:
        return self.settings[stored.ORGAN if self.is_organ else stored.HEART]

    @property
    def record(self) -> Record | None:
        return Record.chosen(self._chosen)

    def failure(self) -> str:
        """Why the chosen result is not to be trusted, or nothing."""
        return "".join(wording.failure(self.record.facts.get("reasons", []) if self.record else []))

    def _look(self) -> Look:
        return Look(self.settings["colour"], self.settings["cutaway"] and not self.is_organ)

    def _stop_playing(self) -> None:
        for record in stored.every_result(self.scene):
            for browser in record.all("browser"):
                browser.SetPlaybackActive(False)

    def _built(self, result: HeartResult | OrganResult) -> str:
        node, report, settings = _node_of(result), result.report, self.settings
        settings["subject"] = kind = stored.ORGAN if stored.is_organ(node) else stored.HEART
        settings[kind] = node
        self.refresh()
        # What the user drew stands still, and must not be taken for what moves.
        for drawn in (self.correctable(), settings["organ_targets"] if self.is_organ else None):
            if drawn is not None:
                drawn.SetDisplayVisibility(False)
        if result.browser is not None:
            result.browser.SetPlaybackActive(True)
        lines = [
            *wording.failure(report["reasons"]),
            _("Added {name}.").format(name=node.GetName()),
            *(
                wording.of_organ(result)
                if isinstance(result, OrganResult)
                else wording.of_heart(report, Record(node).facts)
            ),
        ]
        return "\n".join(lines + sentences(report))

    def _segments(self) -> Choices:
        node = None if self.is_organ else self.settings["segmentation"]
        return from_scene.segment_names(node) if node and from_scene.is_segmentation(node) else {}

    def _columns(self) -> list[str]:
        return from_scene.table_columns(self.settings["table"]) if self.settings["table"] else []

    def _frames(self) -> Choices:
        scan = self.settings["scan"]
        frames = max(from_scene.frame_count(scan), 1) if scan else 1
        return {str(number): _("Frame {n}").format(n=number) for number in range(frames)}

    def _meanings(self) -> Choices:
        phase = {"phase": _("Phase (0 to 1)")}
        if self.is_organ:
            return {"amplitude": _("Amplitude (0 at exhale, 1 at inhale)"), **phase}
        return {"lv_ml": _("LV volume (ml)"), "rv_ml": _("RV volume (ml)"), **phase}

    def _colourings(self) -> Choices:
        painted = self.record is not None and "paint_range" in self.record.facts
        absent = [*STRAINS] * self.is_organ + [PAINT] * (not painted)
        return {key: words for key, words in colourings().items() if key not in absent}

    def choices(self) -> dict[str, Choices]:
        node, names = self.settings["segmentation"], self._segments()
        matched, choices = match_segments(node) if names else {}, super().choices()
        for structure in STRUCTURES:
            found = names.get(matched.get(structure, ""))
            unmatched = _("Find by shape") if len(names) > len(STRUCTURES) else _("Choose")
            label = _("Matched: {name}").format(name=found) if found else unmatched
            choices[f"{structure}_segment"] = {"": label, **names}
        return choices | {
            "column": {"": _("Choose"), **{column: column for column in self._columns()}},
            "subject": {stored.HEART: _("Heart"), stored.ORGAN: _("Liver, lung or other organ")},
            "reference_frame": self._frames(),
            "export_format": FORMATS,
            "element_size": {size: f"{size} mm" for size in _ELEMENT_SIZES_MM},
            "meaning": self._meanings(),
            "colour": self._colourings(),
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
        shown |= dict.fromkeys(_HEARTS_FIELDS, not self.is_organ)
        shown |= dict.fromkeys(_ORGANS_FIELDS, self.is_organ)
        scan = self.settings["scan"] if self.is_organ else None
        return shown | {
            "phases": scan is not None and not from_scene.is_cine(scan),
            "reference_frame": scan is not None and from_scene.is_cine(scan),
            "column": table,
            "meaning": table,
            "address": not by_volume,
            "live_volume": by_volume,
        }

    def _settle(self) -> None:
        scan = self.settings["scan"]
        self.settings.node.SetNodeReferenceID(_SETTLED, scan and scan.GetID())

    def _follow_scan(self) -> None:
        """Views and phases belong to their scan. Choosing one of its phases swaps the two."""
        settings = self.settings
        scan, before = settings["scan"], settings.node.GetNodeReference(_SETTLED)
        if scan is not before:
            kept = {before, *settings["phases"]} - {scan} if scan in settings["phases"] else set()
            settings["phases"] = [node for node in self.scene.GetNodes() if node in kept]
            settings["long_axis"], settings["reference_frame"] = self._logic.views_of(scan), "0"
            self._settle()

    def refresh(self) -> None:
        settings, record = self.settings, self.record
        for structure in STRUCTURES:
            if settings[f"{structure}_segment"] not in self._segments():
                settings[f"{structure}_segment"] = ""
        lists = self._colourings(), self._meanings(), self._frames()
        for field, choices in zip(("colour", "meaning", "reference_frame"), lists, strict=True):
            if settings[field] not in choices:
                settings[field] = next(iter(choices))
        if settings["column"] not in self._columns():
            settings["column"] = (
                settings["meaning"] if settings["meaning"] in self._columns() else ""
            )
        self._follow_scan()
        seen, self._seen = self._seen, (self._chosen, self._look())
        if record is not None and self.live is None and seen != self._seen:
            if seen is not None and seen[0] is not record.node:
                showing.show(record, self._look())
            else:
                set_look(record, self._look())

    def open(self, path: str, pick: Callable[[list[str]], int | None]) -> None:
        """`pick` lets the user choose among a DICOM folder's series, by its place in a list."""
        if not path:
            return
        try:
            node = self._logic.load(path, views=not self.is_organ)
        except SeveralSeriesError as error:
            if (place := pick(error.choices)) is not None:
                self.open(f"{path}#{place + 1}", pick)
        except InputError as error:
            self.message = str(error)
        else:
            self.message, self.settings["observation"] = self._logic.notes_on(node), node
            # A lone slice is for an organ that has been built to follow.
            if not (self.is_organ and self.record and from_scene.frame_grid(node).size[2] == 1):
                self.settings["scan"] = node
                self.settings["segmentation"] = self.settings["organ_targets"] = None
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
            record = Record.chosen(record.get("built")) or record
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
        """`confirm`, `adjust`, `find`, `mark` or `stop`."""
        view = self.live
        if view is None:
            return
        try:
            if word == "find":
                view.find_alignment(self.settings["localiser"])
            else:
                getattr(view, word)()
        except InputError as error:
            view.event = str(error)

    def indicator(self) -> tuple[str, str, str]:
        return wording.indicator(self.live)

    def tools(self) -> tuple[str, str]:
        return wording.of_tools(self.live)
