"""Report pages: single files that work offline."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from organmotion import __version__
from organmotion.geometry.grid import Array

_templates = Environment(
    loader=PackageLoader("organmotion.io"), autoescape=True, undefined=StrictUndefined
)


def section(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(**values))


def write_page(path: Path, title: str, sections: Sequence[Markup]) -> None:
    page = section("page.html", title=title, sections=sections, version=__version__)
    path.write_text(page, encoding="utf-8")


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")


def picture(rgb: Array) -> str:
    """A data address for a (y, x, 3) picture with values from 0 to 255."""
    file = io.BytesIO()
    pixels = PIL.Image.fromarray(np.clip(rgb, 0, 255).astype(np.uint8))
    pixels.save(file, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{encoded(file.getvalue())}"
