"""The messages that tell where tools are: TRANSFORM, POSITION and TDATA."""

import struct
from collections.abc import Mapping

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.io.text.landmarks import TO_LPS
from organmotion.live.igtl.framing import Message, text_of
from organmotion.live.igtl.messages import FARTHEST_MM, ContentError

POSE_TYPES = ("TRANSFORM", "POSITION", "TDATA")
_MATRIX, _ELEMENT = struct.Struct(">12f"), struct.Struct(">20sBx48s")
_METADATA_ENTRY = struct.Struct(">H2xI")
# A position alone, or with three or four numbers of a quaternion.
_POSITION_SIZES = (12, 24, 28)
_UNTURNED, _TIP_ONLY = np.eye(3).ravel().tolist(), 3


def _seen(numbers: tuple[float, ...]) -> bool:
    """Trackers send zeros or the identity for a tool that they cannot see."""
    return any(numbers[-3:]) or (any(numbers) and list(numbers[:9]) != _UNTURNED)


def _statuses(metadata: bytes) -> dict[str, str]:
    """PLUS says in the metadata whether it sees a tool."""
    count, found = int.from_bytes(metadata[:2]), {}
    at = 2 + count * _METADATA_ENTRY.size
    if count and at > len(metadata):
        raise ContentError("malformed")
    for key_size, size in _METADATA_ENTRY.iter_unpack(metadata[2:at]):
        key, at = text_of(metadata[at : at + key_size]), at + key_size + size
        found[key] = text_of(metadata[at - size : at])
    return found


def unpack_tips(message: Message) -> dict[str, Array | None]:
    """Each tool's origin in LPS, by its name; None for one that its tracker does not see."""
    content, statuses = message.content, _statuses(message.metadata)
    if message.kind == "TRANSFORM" and len(content) == _MATRIX.size:
        poses = {message.name: _MATRIX.unpack(content)}
    elif message.kind == "POSITION" and len(content) in _POSITION_SIZES:
        poses = {message.name: struct.unpack_from(">3f", content)}
    elif message.kind == "TDATA" and not len(content) % _ELEMENT.size:
        elements = _ELEMENT.iter_unpack(content)
        poses = {text_of(name): _MATRIX.unpack(matrix) for name, _, matrix in elements}
    else:
        raise ContentError("malformed")
    tips: dict[str, Array | None] = {}
    for name, numbers in poses.items():
        # An element's name is cut to 20 letters, but not its key.
        keys = [k for k in statuses if k.endswith("Status") and k[:-6][:20] in (name, "Transform")]
        keys += ["Status"] * ("Status" in statuses)
        tip = np.multiply(numbers[-3:], TO_LPS["RAS"])
        seen = _seen(numbers) and all(statuses[key].upper() == "OK" for key in keys)
        tips[name] = tip if seen and (np.abs(tip) < FARTHEST_MM).all() else None
    return tips


def pack_transform(tip: Array) -> bytes:
    return _MATRIX.pack(*_UNTURNED, *tip * TO_LPS["RAS"])


def pack_tracking_data(tips: Mapping[str, Array]) -> bytes:
    return b"".join(
        _ELEMENT.pack(name.encode(), _TIP_ONLY, pack_transform(tip)) for name, tip in tips.items()
    )
