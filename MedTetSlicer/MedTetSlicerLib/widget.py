"""The MedTetSlicer form."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from organmotion.slicer_bridge.form import JobForm
from organmotion.slicer_bridge.worker import Job


class MedTetSlicerWidget(JobForm):
    needs_torch = True

    def make_job(self) -> Job:
        from MedTetSlicerLib.logic import HeartInputs, MedTetSlicerLogic

        inputs = HeartInputs(
            self.ui.scanSelector.currentNode(),
            self.ui.segmentationSelector.currentNode(),
            self.ui.observationSelector.currentNode(),
            self.ui.slicesEdit.text,
        )
        return MedTetSlicerLogic(slicer.mrmlScene).job(inputs)

    def show_result(self, result: Any) -> str:
        slicer.util.resetThreeDViews()
        if result.browser is not None:
            slicer.modules.sequences.showSequenceBrowser(result.browser)
            result.browser.SetPlaybackActive(True)
        if "lv_ef_percent" in result.report:
            return _("LV ejection fraction: {lv_ef_percent:.0f}%.").format(**result.report)
        return _("Added {name}.").format(name=result.model.GetName())
