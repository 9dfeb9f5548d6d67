"""`organmotion live`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from organmotion.cli import console
from organmotion.cli.shared import (
    Connect,
    Device,
    DeviceOption,
    Duration,
    LandmarkSpace,
    Listen,
    Models,
    Out,
    WireSpace,
    check_finite,
    exit_if_failed,
    live_tracker,
    shown_progress,
)
from organmotion.errors import InputError

if TYPE_CHECKING:
    from organmotion.live.session import Session


def _obey(session: "Session", line: str) -> None:
    from organmotion.io.transforms import read_rigid
    from organmotion.live.command import read_localiser

    word, _, rest = line.partition(" ")
    path = Path(rest.strip().strip("'\""))
    try:
        if word in ("a", "align"):
            session.localise(read_localiser([path]) if rest else None)
        elif word in ("t", "transform") and rest:
            session.align(read_rigid(path))
        elif word:
            session.tell("not understood: type mark, align, align FILE or transform FILE")
    except InputError as error:
        session.tell(f"not aligned: {error}")


def _hear(session: "Session", line: str) -> None:
    """A mark is timed by its key, and not by when the loop is free."""
    word, _, name = line.partition(" ")
    if word.lower() in ("m", "mark"):
        session.mark(*name.split("@", 1))
    else:
        session.later(partial(_obey, session, line))


def _status(session: "Session") -> dict[str, Any]:
    tools = session.tools.current(time.monotonic())
    return session.status() | {"tools": tools, "targets": session.tools.targets}


@contextmanager
def _steered_by_terminal(bar: ExitStack, session: "Session") -> Iterator[None]:
    """The run's status takes the place of the progress `bar`."""
    bar.close()
    console.stop_on_signals(session.stop)
    with console.shown_status(partial(_status, session)):
        console.hear_lines(partial(_hear, session))
        yield


def _show(report: dict[str, Any], out: Path) -> None:
    print(
        "Received {received}: {processed} used, {dropped} dropped, {rejected} rejected.".format(
            **report
        )
    )
    if report["wrong_names"]:
        print(report["wrong_names"])
    if report["lesions"] or report["marks_refused"]:
        print(f"Marked {len(report['lesions'])} lesion(s); {report['marks_refused']} refused.")
    if report["latency_ms"]["p99"] is not None:
        words = "{updates_per_second:.0f} updates a second; 99% within {latency_ms[p99]:.0f} ms."
        print(words.format(**report))
    if report["rows_unwritten"]:
        raise InputError(
            f"{out / 'measures.csv'}: the disk refused {report['rows_unwritten']} rows."
        )
    print(f"Wrote {out / 'measures.csv'}")
    exit_if_failed(report)


def live(
    folder: Annotated[Path, Argument(help="A heart folder, or an organ folder.")],
    out: Out,
    listen: Listen = None,
    connect: Connect = None,
    play: Annotated[
        Path | None, Option(metavar="FILE", help="Follow a recording instead, at full speed.")
    ] = None,
    duration: Duration = None,
    localiser: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Align on these slices. May be repeated.")
    ] = None,
    localiser_name: Annotated[
        str | None, Option(metavar="PATTERN", help="Align on the feed's images with this name.")
    ] = None,
    transform: Annotated[
        Path | None,
        Option(metavar="FILE", help="A rigid ITK transform, from the scan to the feed."),
    ] = None,
    targets: Annotated[
        Path | None, Option(metavar="FILE", help="Points on the organ as built, to follow.")
    ] = None,
    landmark_space: LandmarkSpace = None,
    name: Annotated[str, Option(metavar="PATTERN", help="Use only images with this name.")] = "*",
    tool_name: Annotated[
        str, Option(metavar="PATTERN", help="Follow only tools with this name.")
    ] = "*",
    feed_space: Annotated[
        WireSpace | None, Option(case_sensitive=False, help="Overrides what the images say.")
    ] = None,
    record: Annotated[bool, Option("--record", help="Also write the feed, as feed.igtl.")] = False,
    push: Annotated[
        bool, Option("--push", help="Send targets, surface and state to every peer, unasked.")
    ] = False,
    float32: Annotated[bool, Option("--float32", help="Never compute in bfloat16.")] = False,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Move a heart or an organ with an OpenIGTLink feed. By default, listen on port 18944."""
    from organmotion.live.igtl.address import LOOPBACK, Address

    check_finite(duration=duration)
    if play and (listen or connect):
        raise InputError("Give --play, or --listen and --connect, not both.")
    server = Address.parse(connect) if connect else None
    port = Address.parse(listen or LOOPBACK) if listen or not (play or connect) else None
    with ExitStack() as bar:
        progress = bar.enter_context(shown_progress())
        from organmotion.live.command import LiveRunInputs, LiveRunSettings, run_live
        from organmotion.live.feed.decode import Names

        tracker = live_tracker(folder, device, models, progress, float32)
        inputs = LiveRunInputs(
            tracker, port, server, play, localiser or (), transform, targets, landmark_space
        )
        names = Names(name, localiser_name, feed_space and feed_space.upper(), tools=tool_name)
        steering = partial(_steered_by_terminal, bar)
        settings = LiveRunSettings(names, duration, record, push, console.announce, steering)
        report = run_live(inputs, out, settings, progress)
    _show(report, out)
