"""The MedTetSlicer form."""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from organmotion.slicer_bridge.form import Form

_INDICATOR = "color: white; font-size: 28px; font-weight: bold; padding: 10px; background: {};"
_TOOLS = "color: white; font-size: 16px; font-weight: bold; padding: 6px; background: {};"


class MedTetSlicerWidget(Form):
    """The module's panel."""

    def make_presenter(self) -> Any:
        from MedTetSlicerLib.presenter import MedTetPresenter
        from MedTetSlicerLib.stored import KINDS
        from organmotion.slicer_bridge.scene.record import KIND_ATTRIBUTE

        for kind in KINDS:
            getattr(self.ui, kind).addAttribute("vtkMRMLScriptedModuleNode", KIND_ATTRIBUTE, kind)
        folder = Path(slicer.app.defaultScenePath) / "OrganMotion live"
        return MedTetPresenter(slicer.mrmlScene, folder)

    def connect_rest(self) -> None:
        self.on_click("openFileButton", self._open, qt.QFileDialog.getOpenFileName)
        self.on_click("openFolderButton", self._open, qt.QFileDialog.getExistingDirectory)
        self.on_click("correctButton", self._correct)
        self.on_click("reportButton", lambda: self.open_page(self.presenter.report()))
        self.on_click("scarReportButton", lambda: self.open_page(self.presenter.scar_report()))
        for word in ("confirm", "adjust", "find", "mark", "stop"):
            self.on_click(f"{word}Button", self.presenter.steer, word)
        # On the main window, so that the key works while another module is open.
        self._mark_key = qt.QShortcut(slicer.util.mainWindow() or self.parent)
        self._mark_key.setKey(qt.QKeySequence("F9"))
        self._mark_key.autoRepeat = False
        self._mark_key.connect("activated()", lambda: self.presenter.steer("mark"))
        self._tools: object = None

    def cleanup(self) -> None:
        self._mark_key.enabled = False
        super().cleanup()

    def _open(self, ask: Any) -> None:
        path = ask(self.parent, _("Open a scan or a cine"))
        with slicer.util.WaitCursor():
            self.presenter.open(path, self._pick)
        slicer.util.resetSliceViews()

    def _pick(self, series: list[str]) -> int | None:
        labels = [f"{number}. {text}" for number, text in enumerate(series, 1)]
        dialog = qt.QInputDialog(self.parent)
        dialog.setLabelText(_("This folder holds several series."))
        dialog.setComboBoxItems(labels)
        return labels.index(dialog.textValue()) if dialog.exec_() else None

    def _correct(self) -> None:
        segmentation, volume = self.presenter.correct()
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(segmentation)
        if volume is not None:
            editor.setSourceVolumeNode(volume)

    def job_ended(self) -> None:
        record = self.presenter.record
        if record is not None and record.get("browser") is not None:
            slicer.modules.sequences.showSequenceBrowser(record.get("browser"))

    def update_rest(self) -> None:
        presenter, ui = self.presenter, self.ui
        for field, shown in presenter.shown_fields().items():
            # A check box has no label beside it.
            for name in (field, f"{field}Label"):
                if hasattr(ui, name):
                    getattr(ui, name).visible = shown
        ui.failureLabel.text = presenter.failure()
        ui.failureLabel.visible = bool(ui.failureLabel.text)
        live, record = presenter.live, presenter.record
        ui.correctButton.enabled = presenter.job is None and presenter.correctable() is not None
        ui.reportButton.enabled = record is not None and record.get("report") is not None
        ui.scarReportButton.enabled = presenter.scar_report() is not None
        aligning = live is not None and live.state == "aligning"
        ui.confirmButton.enabled, ui.adjustButton.enabled = (
            aligning,
            live is not None and not aligning,
        )
        ui.findButton.enabled = ui.stopButton.enabled = live is not None
        ui.markButton.enabled = self._mark_key.enabled = live is not None

    def update_status(self) -> None:
        super().update_status()
        ui, (word, colour, detail) = self.ui, self.presenter.indicator()
        ui.indicatorDetail.text = detail
        lines, background = self.presenter.tools()
        ui.toolStatus.text, ui.toolStatus.visible = lines, bool(lines)
        if self._tools != background:
            self._tools, ui.toolStatus.styleSheet = background, _TOOLS.format(background)
        if ui.indicator.text != word:
            ui.indicator.text, ui.indicator.styleSheet = word, _INDICATOR.format(colour)
            self.update_rest()
