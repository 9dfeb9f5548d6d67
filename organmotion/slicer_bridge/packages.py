"""Installing, after asking, the packages that the engine needs and Slicer does not ship."""

import slicer
import slicer.packaging

TORCH_VERSION = ">=2.13"
REQUIREMENTS = [
    "jinja2>=3.1",
    "markupsafe>=2.1",
    "numba>=0.62",
    "rich>=13.7",
    "safetensors>=0.4",
    "threadpoolctl>=3.5",
    "typer>=0.16",
]


def ensure_packages(requester: str, torch: bool) -> None:
    """Raises RuntimeError if the user declines."""
    slicer.packaging.pip_ensure(REQUIREMENTS, requester=requester)
    if torch and not slicer.packaging.pip_check(f"torch{TORCH_VERSION}"):
        if not hasattr(slicer.modules, "pytorchutils"):
            raise RuntimeError("Install the PyTorch extension from the Extensions Manager first.")
        import PyTorchUtils

        logic = PyTorchUtils.PyTorchUtilsLogic()
        logic.installTorch(askConfirmation=True, torchVersionRequirement=TORCH_VERSION)
        if not slicer.packaging.pip_check(f"torch{TORCH_VERSION}"):
            raise RuntimeError(f"{requester} needs torch{TORCH_VERSION}, which was not installed.")
