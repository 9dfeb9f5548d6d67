"""Installing, after asking, the packages that the engine needs and Slicer does not ship."""

from pathlib import Path
from tempfile import TemporaryDirectory

import slicer
import slicer.packaging
from slicer.i18n import tr as _

from organmotion.slicer_bridge import requirements
from organmotion.slicer_bridge.requirements import AFTER_TORCH, INTEL_MAC, TORCH_VERSION


def _ensure(packages: list[str], requester: str) -> None:
    if slicer.packaging.pip_check(packages):
        return
    with TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text(requirements.shipped_versions(), encoding="utf-8")
        slicer.packaging.pip_ensure(packages, constraints, requester=requester)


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


def _ensure_own_folder(folder: Path, requester: str) -> None:
    if requirements.holds_its_packages(folder):
        return
    question = _("{module} needs {packages}. Install them, apart from Slicer's own packages?")
    if not slicer.util.confirmOkCancelDisplay(
        question.format(module=requester, packages=", ".join(INTEL_MAC))
    ):
        raise RuntimeError(_("The installation was declined."))
    slicer.packaging.pip_install(
        ["--upgrade", "--target", str(folder), *INTEL_MAC], requester=requester
    )


def ensure_packages(requester: str, torch: bool) -> None:
    """Raises RuntimeError if the user declines, and pip's own error if that fails."""
    folder = requirements.own_folder()
    if folder is not None:
        _ensure([each for each in requirements.WITHOUT_TORCH if "numba" not in each], requester)
        _ensure_own_folder(folder, requester)
        return
    _ensure(requirements.WITHOUT_TORCH, requester)
    if torch:
        _ensure_torch()
        _ensure(AFTER_TORCH, requester)
