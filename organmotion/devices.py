"""Choosing where to compute."""

import shutil
from importlib import import_module
from importlib.util import find_spec

from organmotion.errors import InputError


def resolve_device(name: str) -> str:
    """`cpu` or `cuda`. Without an NVIDIA driver, `auto` spares the seconds of importing torch."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"There is no device {name!r}. Choose from auto, cpu, cuda.")
    if name == "cpu" or (name == "auto" and shutil.which("nvidia-smi") is None):
        return "cpu"
    # Slicer installs torch only for the jobs that need it.
    if find_spec("torch") is not None and import_module("torch").cuda.is_available():
        return "cuda"
    if name == "cuda":
        raise InputError("--device cuda: torch finds no CUDA GPU here. Use --device cpu.")
    return "cpu"


def has_bfloat16(device: str) -> bool:
    """Whether the hardware computes in it. Emulated, it is slower than float32."""
    torch = import_module("torch")
    if device == "cuda":
        return bool(torch.cuda.get_device_capability() >= (8, 0))
    # An older torch cannot say.
    return hasattr(torch.cpu, "get_capabilities") and bool(
        torch.cpu.get_capabilities().get("avx512_bf16")
    )
