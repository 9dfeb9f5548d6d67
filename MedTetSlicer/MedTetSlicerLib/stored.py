"""A heart or organ folder, kept in the scene so that tracking can go on once it is reopened."""

import base64
import io
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.mesh import TetMesh
from organmotion.geometry.rigid import Rigid
from organmotion.io.meshes import read_tet_mesh
from organmotion.io.painted import read_paint
from organmotion.io.results.json_csv import read_json
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Steps, aside
from organmotion.slicer_bridge.scene import from_scene
from organmotion.slicer_bridge.scene.record import KIND_ATTRIBUTE, Record

HEART, ORGAN = KINDS = "heart", "organ"
SCAR_ROLES = "scar", "scar_report"
_FILES = (
    *("heart.json", "heart.vtu", "crop.nrrd", "beat.npy", "paint.json", "paint.npy"),
    *("organ.json", "organ.vtu", "reference.nrrd", "modes.npy"),
)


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


def new_record(scene: Any, kind: str, name: str, report: dict[str, Any]) -> Record:
    """A failed verdict stands in the name of each of its nodes, and its reasons in its facts."""
    reasons = report["reasons"]
    record = Record.create(scene, kind, _("{name} FAILED").format(name=name) if reasons else name)
    record.facts = {"reasons": reasons}
    return record


def every_result(scene: Any) -> list[Record]:
    """Hearts, organs and live views."""
    return [record for kind in (*KINDS, "live") for record in Record.every(scene, kind)]


def is_organ(node: Any) -> bool:
    return node is not None and node.GetAttribute(KIND_ATTRIBUTE) == ORGAN


def check(node: Any, kind: str) -> Record:
    """The record of a result of this kind, from which tracking can go on."""
    if node is None or is_organ(node) != (kind == ORGAN):
        raise InputError(_("Build an organ first.") if kind == ORGAN else _("Build a heart first."))
    record = Record(node)
    if record.get("data") is None or (kind == HEART and record.get("model") is None):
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


def mesh_in(folder: Path) -> TetMesh:
    """It is empty for an organ without labels."""
    for kind in KINDS:
        if (path := folder / f"{kind}.vtu").exists():
            return replace(read_tet_mesh(path), paint=read_paint(folder))
    return TetMesh(np.empty((0, 3), np.float32), np.empty((0, 4), np.int32), np.empty(0, np.uint8))


def reasons_in(folder: Path) -> list[str]:
    """Why the heart or organ failed its check when it was built, if it did."""
    records = (read_json(path) for kind in KINDS if (path := folder / f"{kind}.json").exists())
    return [reason for record in records for reason in record.get("reasons", [])]


def placement(record: Record) -> Rigid:
    """From where a heart was built to where the user has since put it. An organ must stay."""
    name = record.node.GetName()
    if not is_organ(record.node):
        return from_scene.rigid_placement(name, record.get("model").GetParentTransformNode())
    for node in (each for role in ("model", "surface", "targets") for each in record.all(role)):
        if node.GetParentTransformNode() is not None:
            words = _("{name} must stay where it was built. Put the images under the transform.")
            raise InputError(words.format(name=node.GetName()))
    return Rigid()
