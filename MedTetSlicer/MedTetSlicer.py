"""Declares the module to Slicer."""

import sys
from pathlib import Path
from typing import Any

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
        parent.title = _("MedTet Heart")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Cardiac")]
        parent.dependencies = ["Sequences", "Segmentations", "Tables"]
        parent.contributors = ["The OrganMotion developers"]
        parent.helpText = _(
            "Builds a tetrahedral heart from a short-axis MRI, and moves it to follow slices. "
            "Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "After MedTet (Chen et al.). Trained on ACDC (Bernard et al., 2018), CC BY-NC-SA 4.0."
        )
