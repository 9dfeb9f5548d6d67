"""`organmotion replay`."""

import heapq
from contextlib import suppress
from functools import cache, partial
from itertools import count
from math import hypot, isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from organmotion.cli.console import announce
from organmotion.cli.shared import (
    Connect,
    Device,
    DeviceOption,
    Duration,
    LandmarkSpace,
    Listen,
    check_device,
    check_finite,
)
from organmotion.errors import InputError

if TYPE_CHECKING:
    from organmotion.geometry.grid import Grid
    from organmotion.geometry.image import Image
    from organmotion.heart.representation.heart import Heart
    from organmotion.live.simulator.scanner import NamedViews


def _breath(size_mm: float, direction: str) -> tuple[float, ...]:
    with suppress(ValueError, ZeroDivisionError):
        parts = [float(part) for part in direction.split(",")]
        if len(parts) == 3 and all(map(isfinite, parts)):
            return tuple(size_mm * part / hypot(*parts) for part in parts)
    raise InputError(f"--breathing-direction {direction}: give L,P,S, as in 0,0,-1.")


def _named_views() -> "NamedViews":
    """The heart is found only if a long-axis plane is asked for, and once a stack."""
    from organmotion.geometry.planes import BODY_PLANES, body_plane
    from organmotion.heart.representation.long_axis_planes import LONG_AXES, long_axis_plane

    @cache
    def heart_in(stack: "Image") -> "Heart":
        from organmotion.heart.building.from_scan import build_heart
        from organmotion.heart.networks.loader import Networks

        return build_heart(stack, Networks())

    def plan(view: str, stack: "Image") -> "Grid":
        if view in BODY_PLANES:
            return body_plane(view, stack.grid)
        return long_axis_plane(heart_in(stack), view)

    return {view: partial(plan, view) for view in (*LONG_AXES, *BODY_PLANES)}


def replay(
    sources: Annotated[
        list[Path], Argument(metavar="CINE...", help="Cines, or one recording (.igtl).")
    ],
    connect: Connect = None,
    listen: Listen = None,
    rate: Annotated[float, Option(min=0.01, max=5000, help="Slices a second.")] = 25,
    planes: Annotated[
        str,
        Option(
            "--planes",
            "--slices",
            help="Slice numbers from 0, middle, 4ch, 2ch, sagittal, coronal or axial.",
        ),
    ] = "middle",
    breathing: Annotated[float, Option(min=0, max=100, metavar="MM", help="Its depth.")] = 0,
    breathing_direction: Annotated[str, Option(metavar="L,P,S")] = "0,-0.3,-1",
    noise: Annotated[float, Option(min=0, max=1, help="A share of the brightest tissue.")] = 0,
    tool: Annotated[
        Path | None, Option(metavar="FILE", help="Also send a catheter that visits these points.")
    ] = None,
    mark: Annotated[bool, Option("--mark", help="Ask for a lesion at each, once.")] = False,
    landmark_space: LandmarkSpace = None,
    duration: Duration = None,
    device: DeviceOption = Device.auto,
) -> None:
    """Send CINE over OpenIGTLink, beat after beat. By default, to this computer's port 18944."""
    from organmotion.io.text.landmarks import read_landmarks
    from organmotion.live.igtl.address import LOOPBACK, Address
    from organmotion.live.igtl.sockets import Port
    from organmotion.live.simulator import replay as sending
    from organmotion.live.simulator.catheter import tour
    from organmotion.live.simulator.scanner import Disturbance

    check_device(device)
    check_finite(rate=rate, breathing=breathing, noise=noise, duration=duration)
    if connect and listen:
        raise InputError("Give --connect or --listen, not both.")
    if mark and not tool:
        raise InputError("--mark needs a --tool.")
    if tool and sources[0].suffix.lower() == ".igtl":
        raise InputError("A recording is sent with its own tools. Give --tool with a cine.")
    stops = read_landmarks(tool, landmark_space) if tool else None
    address = Address.parse(listen or connect or LOOPBACK)
    disturbance = Disturbance(_breath(breathing, breathing_direction), noise)
    names = [name.strip().lower() for name in planes.split(",")]
    items = sending.read_feed(sources, names, _named_views(), rate, disturbance, announce)
    if stops is not None:
        tips = tour(stops, disturbance, mark)
        items = iter(heapq.merge(tips, items, key=lambda item: item.when.moment))
    sent = count()
    with suppress(KeyboardInterrupt):
        connection = sending.accept(Port(address)) if listen else sending.connect(address)
        sending.send(items, connection, duration, sent.__next__)
    print(f"Sent {next(sent)} message(s).")
