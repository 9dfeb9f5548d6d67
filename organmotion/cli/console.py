"""The terminal during a live run: the state on display, and commands typed in."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_COLOURS = {"waiting": "blue", "tracking": "green", "stale": "bright_black", "lost": "red"}
_PACE = "{updates_per_second:4.0f}/s  delay {latency_ms:3.0f} ms"
_ABBREVIATIONS = {"lv": "LV", "rv": "RV"}
_HELP = "m + Enter: mark a lesion.  a + Enter: align again.  Ctrl-C: stop."


def announce(event: str) -> None:
    """On a terminal, the display shows the state; elsewhere each change gets a line."""
    if event not in _COLOURS or not sys.stderr.isatty():
        with suppress(OSError):
            print(event, flush=True)


def tool_words(name: str, reading: Any, targets: list[str]) -> tuple[str, str]:
    """A tool's line of the display, and its style."""
    if reading.state == "stale":
        return f" {name}: STALE\n", "bold red"
    parts = [] if reading.wall_mm is None else [f"wall {reading.wall_mm:.1f} mm"]
    if reading.targets_mm is not None and targets:
        nearest = reading.targets_mm.argmin()
        parts.append(f"{targets[nearest]} {reading.targets_mm[nearest]:.1f} mm")
    return f" {name}: {', '.join(parts) or 'no distances'}\n", ""


@contextmanager
def shown_status(status: Callable[[], dict[str, Any]]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    def line() -> Text:
        now = status()
        badge = f" {now['state'].upper():^8} ", f"bold white on {_COLOURS[now['state']]}"
        known = {
            key.removesuffix("_ml"): ml for key, ml in now.items() if key.endswith("_ml") and ml
        }
        volumes = (f"{_ABBREVIATIONS.get(name, name)} {ml:3.0f} ml" for name, ml in known.items())
        measures = "  ".join([_PACE.format(**now), *volumes]) if now["state"] == "tracking" else ""
        tools = (tool_words(name, tool, now["targets"]) for name, tool in now["tools"].items())
        return Text.assemble(badge, " ", measures, "\n", *tools, (_HELP, "dim"))

    console, redirect = Console(stderr=True), sys.stdout.isatty()
    with Live(
        None,
        console=console,
        get_renderable=line,
        refresh_per_second=10,
        transient=True,
        redirect_stdout=redirect,
    ):
        yield


def stop_on_signals(stop: threading.Event) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *frame: stop.set())


def hear_lines(obey: Callable[[str], None]) -> None:
    """Pass on each line of standard input, from another thread."""
    # Reading the terminal from the background would otherwise suspend the whole run.
    if hasattr(signal, "SIGTTIN"):
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)

    def listen() -> None:
        with suppress(OSError), open(os.dup(0), errors="replace") as lines:  # noqa: PTH123
            for line in lines:
                obey(line.strip())

    threading.Thread(target=listen, daemon=True).start()
