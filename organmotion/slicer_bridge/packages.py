"""Installing, after asking, the packages that the engine needs and Slicer does not ship."""

import slicer
import slicer.packaging
from slicer.i18n import tr as _

from organmotion.slicer_bridge.requirements import AFTER_TORCH, TORCH_VERSION, WITHOUT_TORCH


def _ensure_torch() -> None:
    if slicer.packaging.pip_check(f"torch{TORCH_VERSION}"):
        return
    if not hasattr(slicer.modules, "pytorchutils"):
        raise RuntimeError(_("Install the PyTorch extension from the Extensions Manager first."))
    import PyTorchUtils

    logic = PyTorchUtils.PyTorchUtilsLogic()
    logic.installTorch(askConfirmation=True, torchVersionRequirement=TORCH_VERSION)
    if not slicer.packaging.pip_check(f"torch{TORCH_VERSION}"):
        raise RuntimeError(_("torch{version} was not installed.").format(version=TORCH_VERSION))


def ensure_packages(requester: str, torch: bool) -> None:
    """Raises RuntimeError if the user declines, and pip's own error if that fails."""
    slicer.packaging.pip_ensure(WITHOUT_TORCH, requester=requester)
    if torch:
        _ensure_torch()
        slicer.packaging.pip_ensure(AFTER_TORCH, requester=requester)
