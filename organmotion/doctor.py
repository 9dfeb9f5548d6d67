"""`organmotion doctor`: what is installed, and whether it works together."""

import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata

from organmotion import __version__
from organmotion.errors import InputError

_MODULES = {"pillow": "PIL", "vtk": "vtkmodules.vtkCommonDataModel"}
_PACKAGES = (
    "numpy",
    "scipy",
    "SimpleITK",
    "numba",
    "torch",
    "monai",
    "vtk",
    "pydicom",
    "pillow",
    "safetensors",
    "fastcrc",
    "jinja2",
)
# In a process of its own, since a mismatched library can crash on import.
_PROBE = """
import importlib, sys
for module in sys.argv[1:]:
    try:
        importlib.import_module(module)
    except Exception as error:
        print(f"!{module} cannot be imported: {error}".splitlines()[0], flush=True)
import numpy, torch
torch.from_numpy(numpy.zeros(1)).numpy()
from organmotion.devices import has_bfloat16
print(f"CPU: {torch.get_num_threads()} threads,", "bfloat16" if has_bfloat16("cpu") else "float32")
print("GPU:", torch.cuda.get_device_name() if torch.cuda.is_available() else "none in use")
"""


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def known_clashes(versions: dict[str, str | None], has_nvidia_driver: bool) -> Iterator[str]:
    numbers = {
        name: tuple(map(int, re.findall(r"\d+", text)[:2]))
        for name, text in versions.items()
        if text
    }
    if numbers.get("numpy", (0,)) >= (2,):
        for package, first in (("torch", (2, 3)), ("numba", (0, 60)), ("monai", (1, 5))):
            if numbers.get(package, first) < first:
                yield (
                    f"{package} {versions[package]} was built for numpy 1, but numpy is "
                    f"{versions['numpy']}. Upgrade {package}, or install 'numpy<2'."
                )
    if has_nvidia_driver and (versions.get("torch") or "").endswith("+cpu"):
        yield "There is an NVIDIA driver, but torch is a CPU build. Install a CUDA build to use it."


def _models() -> Iterator[tuple[str, bool]]:
    from organmotion.models.folder import BUNDLED, HEART_KINDS, REGISTRATION_KINDS, Model

    for kind in (kind for kind in (*HEART_KINDS, *REGISTRATION_KINDS) if kind != "organ"):
        try:
            yield f"Model {kind}: {Model.read(BUNDLED / kind).sha256[:12]}", True
        except InputError as error:
            yield f"{error} Install OrganMotion again.", False


def examine(has_nvidia_driver: bool) -> Iterator[tuple[str, bool]]:
    """Lines to show, each with whether all is well."""
    system = f"{platform.system()} {platform.machine()}"
    yield (
        f"OrganMotion {__version__}, Python {platform.python_version()}, {system}",
        True,
    )
    versions = {package: _version(package) for package in _PACKAGES}
    yield ", ".join(f"{name} {version or 'not found'}" for name, version in versions.items()), True
    yield from ((clash, False) for clash in known_clashes(versions, has_nvidia_driver))
    modules = [_MODULES.get(package, package) for package in _PACKAGES]
    probe = subprocess.run(
        [sys.executable, "-c", _PROBE, *modules], capture_output=True, text=True, errors="replace"
    )
    yield from (
        (line.removeprefix("!"), not line.startswith("!")) for line in probe.stdout.splitlines()
    )
    if probe.returncode:
        cause = (probe.stderr.splitlines() or ["it crashed"])[-1]
        yield (
            f"torch and numpy do not work together: {cause}",
            False,
        )
    yield from _models()
