"""Declares the module to Slicer."""

import sys
from pathlib import Path
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# In a checkout, the engine lies one folder up. Installed, it lies beside this file.
_ROOT = Path(__file__).resolve().parents[1]
if (_ROOT / "organmotion").is_dir() and str(_ROOT) not in sys.path:
    sys.path.append(str(_ROOT))

from MedTetSlicerLib.widget import MedTetSlicerWidget  # noqa: E402, F401


class MedTetSlicer(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("MedTet Heart and Organs")
        parent.categories = [
            translate("qSlicerAbstractCoreModule", "Cardiac"),
            translate("qSlicerAbstractCoreModule", "Radiotherapy"),
        ]
        parent.dependencies = ["SampleData", "Sequences", "Segmentations", "Tables"]
        parent.contributors = ["The OrganMotion developers"]
        parent.helpText = _(
            "Builds a tetrahedral heart from a short-axis MRI, or any breathing organ from a 4D "
            "scan, and moves it to follow slices. Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "After MedTet (Chen et al.). Trained on ACDC (Bernard et al., 2018), CC BY-NC-SA 4.0."
        )

    def setup(self) -> None:
        """Unlike `startupCompleted`, this also comes when the Extension Wizard loads the module."""
        from organmotion.slicer_bridge.samples import heart_sample, organ_sample, register_sample
        from organmotion.slicer_bridge.scene.layouts import register_layouts

        icon = Path(__file__).parent / "Resources" / "Icons" / "MedTetSlicer.png"
        register_sample("MedTetSlicer", _("Heart phantom"), str(icon), heart_sample)
        register_sample(
            "MedTetSlicer",
            _("Breathing phantom"),
            str(icon.with_stem("BreathingPhantom")),
            organ_sample,
        )
        register_layouts(slicer.mrmlScene)


class MedTetSlicerFileReader:
    """Opens a 4D NIfTI file as a sequence."""

    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def description(self) -> str:
        return str(_("Cine"))

    def fileType(self) -> str:
        return "OrganMotionCine"

    def extensions(self) -> list[str]:
        return [_("Cine") + " (*.nii *.nii.gz)"]

    def canLoadFileConfidence(self, path: str) -> float:
        if not self.parent.supportedNameFilters(path):
            return 0.0
        from organmotion.io.image.files import has_frames

        return 0.8 if has_frames(Path(path)) else 0.0

    def load(self, properties: dict[str, Any]) -> bool:
        from MedTetSlicerLib.logic import MedTetSlicerLogic
        from organmotion.errors import InputError
        from organmotion.slicer_bridge.scene import from_scene
        from organmotion.slicer_bridge.settings import fill_in

        try:
            sequence = MedTetSlicerLogic(slicer.mrmlScene).load(properties["fileName"])
        except InputError as error:
            self.parent.userMessages().AddMessage(vtk.vtkCommand.ErrorEvent, str(error))
            return False
        chosen = {"scan": sequence, "observation": sequence, "segmentation": None}
        fill_in(slicer.mrmlScene, "MedTetSlicer", chosen)
        if slicer.app.layoutManager() is not None:
            slicer.util.setSliceViewerLayers(from_scene.shown_volume(sequence), fit=True)
            slicer.modules.sequences.showSequenceBrowser(from_scene.browser_of(sequence))
        self.parent.loadedNodes = [sequence.GetID()]
        return True
