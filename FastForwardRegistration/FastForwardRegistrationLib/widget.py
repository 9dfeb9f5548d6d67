"""The FastForwardRegistration form."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from organmotion.slicer_bridge.form import JobForm
from organmotion.slicer_bridge.worker import Job


class FastForwardRegistrationWidget(JobForm):
    def make_job(self) -> Job:
        from FastForwardRegistrationLib.logic import (
            FastForwardRegistrationLogic,
            RegistrationInputs,
        )

        inputs = RegistrationInputs(
            self.ui.fixedSelector.currentNode(),
            self.ui.movingSelector.currentNode(),
            self.ui.fixedMaskSelector.currentNode(),
            self.ui.movingMaskSelector.currentNode(),
            self.ui.fixedLandmarksSelector.currentNode(),
            self.ui.movingLandmarksSelector.currentNode(),
        )
        return FastForwardRegistrationLogic(slicer.mrmlScene).job(inputs)

    def show_result(self, result: Any) -> str:
        lines = [_("Added the transform {name}.").format(name=result.transform.GetName())]
        if result.report["verdict"] == "failed":
            reasons = "; ".join(result.report["reasons"])
            lines.insert(0, _("The alignment FAILED: {reasons}.").format(reasons=reasons))
        if result.errors is not None:
            after, before = (result.report[key]["mean"] for key in ("tre_mm", "tre_before_mm"))
            lines.append(
                _("TRE {after:.2f} mm, from {before:.2f} mm.").format(after=after, before=before)
            )
        if result.left_out:
            names = ", ".join(result.left_out)
            lines.append(_("Left out, since only one scan has them: {names}.").format(names=names))
        return "\n".join(lines)
