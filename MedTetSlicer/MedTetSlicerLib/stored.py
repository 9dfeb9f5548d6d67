"""A heart folder, kept in the scene so that tracking can go on after it is saved and reopened."""

import base64
import io
import zipfile
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.rigid import Rigid
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Steps, aside
from organmotion.slicer_bridge.scene import from_scene
from organmotion.slicer_bridge.scene.record import Record

KIND = "heart"
_FILES = ("heart.json", "heart.vtu", "crop.nrrd", "beat.npy")


def _zipped(folder: Path) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for name in _FILES:
            if (folder / name).exists():
                files.write(folder / name, name)
    return archive.getvalue()


def _unzip(archive: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder, [name for name in files.namelist() if name in _FILES])


def packed(folder: Path) -> Steps[str]:
    encoded = base64.b64encode((yield from aside(_zipped, folder)))
    yield
    text = encoded.decode("ascii")
    yield
    return text


def check_heart(node: Any) -> Record:
    if node is None:
        raise InputError(_("Build a heart first."))
    record = Record(node)
    if record.get("data") is None or record.get("model") is None:
        raise InputError(_("{name} cannot be tracked. Build it again.").format(name=node.GetName()))
    return record


def unpack(record: Record, folder: Path) -> Steps[Path]:
    try:
        archive = base64.b64decode(record.text("data") or "")
        yield
        yield from aside(_unzip, archive, folder)
    except (ValueError, zipfile.BadZipFile):
        words = _("{name} is damaged. Build it again.")
        raise InputError(words.format(name=record.node.GetName())) from None
    return folder


def placement(record: Record) -> Rigid:
    """From where the heart was built to where the user has since put it."""
    parent = record.get("model").GetParentTransformNode()
    return from_scene.rigid_placement(record.node.GetName(), parent)
