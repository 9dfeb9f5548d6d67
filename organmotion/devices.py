"""Choosing where to compute."""

import shutil

from organmotion.errors import InputError


def resolve_device(name: str) -> str:
    """`cpu` or `cuda`. Without an NVIDIA driver, `auto` spares the seconds of importing torch."""
    if name == "cpu" or (name == "auto" and shutil.which("nvidia-smi") is None):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if name == "cuda":
        raise InputError("--device cuda: torch finds no CUDA GPU here. Use --device cpu.")
    return "cpu"
