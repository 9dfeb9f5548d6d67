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

from FastForwardRegistrationLib.widget import FastForwardRegistrationWidget  # noqa: E402, F401


class FastForwardRegistration(ScriptedLoadableModule):
    """The module's entry in Slicer: its title, category and help."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Fast Forward Registration")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        parent.dependencies = ["SampleData", "Markups", "Segmentations", "Tables"]
        parent.contributors = ["The OrganMotion developers"]
        parent.helpText = _(
            "Aligns lungs and organs by splatting point clouds, and shows the landmark error. "
            "Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "After Fast forward (Heinrich, Bigalke and Hansen, MIDL 2025)."
        )

    def setup(self) -> None:
        from organmotion.slicer_bridge.samples import lung_sample, register_sample

        icon = Path(__file__).parent / "Resources" / "Icons" / "FastForwardRegistration.png"
        register_sample("FastForwardRegistration", _("Lung phantoms"), str(icon), lung_sample)
