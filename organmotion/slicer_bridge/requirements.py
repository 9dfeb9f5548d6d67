"""What the engine needs beyond the packages that Slicer ships."""

TORCH_VERSION = ">=2.13"
WITHOUT_TORCH = [
    "fastcrc>=0.3.2",
    "filelock>=3.13",
    "jinja2>=3.1",
    "markupsafe>=2.1",
    "numba>=0.62",
    "rich>=13.7",
    "safetensors>=0.4",
    "threadpoolctl>=3.5",
    "typer>=0.16",
]
# These would pull in a torch that ignores the graphics card, so they come after it.
AFTER_TORCH = ["monai>=1.5"]
