"""OpenIGTLink's queries, and the answers of a device that has nothing of the kind asked for."""

import re
import time
from collections.abc import Sequence

from organmotion.live.igtl.framing import Message
from organmotion.live.igtl.messages import pack_capability

DEVICE = "OrganMotion"
_QUERY = re.compile(r"(GET|STT|STP)_(\w+)")
# A type has twelve letters at most, so queries shorten these.
_FULL_TYPES = {"CAPABIL": "CAPABILITY", "TRANS": "TRANSFORM", "TRANSFOR": "TRANSFORM"}


def query_of(message: Message) -> tuple[str, str] | None:
    """`GET`, `STT` or `STP`, and the type that is asked about; None if it is no query."""
    found = _QUERY.fullmatch(message.kind)
    return (found[1], _FULL_TYPES.get(found[2], found[2])) if found else None


def plain_answer(request: Message, understood: Sequence[str]) -> Message:
    """The `understood` types for GET_CAPABIL, and no content for any other GET.

    STT and STP get an RTS, which reports an error unless they are `understood`.
    """
    verb, kind = query_of(request) or ("", "")
    if verb != "GET":
        failed = request.kind not in understood
        return Message(f"RTS{request.kind[3:]}", request.name, time.time(), bytes([failed]))
    content = pack_capability(understood) if kind == "CAPABILITY" else b""
    return Message(kind, request.name or DEVICE, time.time(), content)
