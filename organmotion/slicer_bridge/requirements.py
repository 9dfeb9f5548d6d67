"""What the engine needs beyond the packages that Slicer ships, and where they go."""

import platform
import sysconfig
from importlib import metadata
from pathlib import Path

SHIPPED = ("numpy", "pillow", "pydicom", "scipy", "SimpleITK", "vtk")
TORCH_VERSION = ">=2.2"
WITHOUT_TORCH = [
    "fastcrc>=0.3.2",
    "filelock>=3.13",
    "jinja2>=3.1",
    "llvmlite>=0.45",
    "markupsafe>=2.1",
    "meshio>=5.3.5",
    "numba>=0.62",
    "rich>=13.7",
    "safetensors>=0.4",
    "threadpoolctl>=3.5",
    "typer>=0.16",
]
# These would pull in a torch that ignores the graphics card, so they come after it.
AFTER_TORCH = ["monai>=1.4"]
# The last releases for Intel Macs need an older numpy than Slicer's.
INTEL_MAC = ["numpy==1.26.4", "torch==2.2.2", "monai==1.4.0", "numba==0.62.1"]


def own_folder() -> Path | None:
    """Packages that the worker alone sees, and sees first. Only Intel Macs have any."""
    if (platform.system(), platform.machine()) != ("Darwin", "x86_64"):
        return None
    return Path(sysconfig.get_path("purelib")) / "organmotion-worker"


def holds_its_packages(folder: Path) -> bool:
    present = {
        f"{each.name}=={each.version}" for each in metadata.distributions(path=[str(folder)])
    }
    return present.issuperset(INTEL_MAC)


def shipped_versions() -> str:
    """A constraints file that keeps pip from replacing any of Slicer's own."""
    found = (each for name in SHIPPED for each in metadata.distributions(name=name))
    return "".join(f"{each.name}=={each.version}\n" for each in found)
