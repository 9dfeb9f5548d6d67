"""What Slicer asks of the worker that runs its live view. Both processes import these types."""

from dataclasses import asdict, dataclass
from typing import Any, get_args


@dataclass(frozen=True)
class ViewSettings:
    """How to start the run. Paths and addresses are text, as they travel in JSON.

    `heart` is a heart folder, or an organ folder.
    """

    heart: str
    out: str
    listen: str | None
    connect: str | None
    targets: str | None
    image_name: str
    record: bool
    push: bool
    device: str
    models: list[str]
    tool_name: str = "*"

    def request(self) -> dict[str, Any]:
        return {"kind": "live", "settings": asdict(self)}


@dataclass(frozen=True)
class ShowUpdate:
    """Write the newest slice and mesh to this handover file, and answer with the status.

    While tracking, the file has `vertices`, `targets` and `lesions`, in the feed's LPS. The status
    has `lesions`, their names in that order, and `lesions_built`. Its `tools` give, by name, the
    fields of a `ToolReading` as lists and numbers.
    """

    path: str


@dataclass(frozen=True)
class FeedImage:
    """Follow the image in this handover file, and delete the file."""

    path: str


@dataclass(frozen=True)
class FeedTool:
    """This tool has its tip here now, in the feed's LPS. It goes stale if no more follow."""

    name: str
    tip: list[float]


@dataclass(frozen=True)
class MarkLesion:
    """Mark a lesion at a tool's tip. Both names may be blank. An event tells what came of it."""

    name: str = ""
    tool: str = ""


@dataclass(frozen=True)
class ReplayCine:
    """Follow planes that are cut from this cine, beat after beat."""

    path: str


@dataclass(frozen=True)
class SetAlignment:
    """Take this rigid 4 by 4 matrix, from the scan to the feed in LPS, as the alignment."""

    matrix: list[list[float]]


@dataclass(frozen=True)
class FindAlignment:
    """Align on this image file, or else on the feed's last few seconds."""

    path: str | None


@dataclass(frozen=True)
class ConfirmAlignment:
    """Peers get positions only while the user has `confirmed` the alignment."""

    confirmed: bool


@dataclass(frozen=True)
class StopRun:
    """End the run, and write its report."""


Steering = (
    ShowUpdate
    | FeedImage
    | ReplayCine
    | SetAlignment
    | FindAlignment
    | ConfirmAlignment
    | StopRun
    | FeedTool
    | MarkLesion
)
_BY_NAME: dict[str, type[Steering]] = {kind.__name__: kind for kind in get_args(Steering)}


def steering_request(message: Steering) -> dict[str, Any]:
    return {"kind": "steer", "message": type(message).__name__, "fields": asdict(message)}


def steering_of(request: dict[str, Any]) -> Steering:
    """The inverse of `steering_request`."""
    return _BY_NAME[request["message"]](**request["fields"])
