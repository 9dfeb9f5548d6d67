"""The engine's child process. Its pipes never block, so a timer or a loop can drive it alike."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from organmotion.progress import EVENT_MARK
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.requirements import own_folder

_CHILD = Path(__file__).resolve().parents[1] / "cli" / "worker" / "main.py"
_idle: dict[str, Worker] = {}


class EngineError(RuntimeError):
    """The engine could not start, or died."""


def interpreter() -> str:
    return shutil.which("PythonSlicer") or sys.executable


class Worker:
    """A running engine process, which takes requests and prints events.

    `messages` are the last lines that it printed, other than events.
    """

    def __init__(self, python: str) -> None:
        self._python, self._unfinished = python, b""
        self.messages: deque[str] = deque(maxlen=40)
        self.pid: int | None = None
        try:
            self._process: Any = subprocess.Popen(
                [python, str(_CHILD), str(own_folder() or "")],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            words = _("Could not start {python}: {reason}.")
            raise EngineError(words.format(python=python, reason=error.strerror)) from None
        os.set_blocking(self._process.stdout.fileno(), False)  # type: ignore[union-attr]

    @classmethod
    def take(cls, python: str | None) -> Worker:
        """The warm one, if it is free and alive."""
        python = python or interpreter()
        worker = _idle.pop(python, None)
        return worker if worker and worker._process.poll() is None else cls(python)

    def release(self) -> None:
        if _idle.setdefault(self._python, self) is not self:
            self.kill()

    def send(self, request: Any) -> None:
        # If it has died, `events` will say so.
        with suppress(OSError):
            self._process.stdin.write(json.dumps(request, default=str).encode() + b"\n")

    def events(self) -> list[dict[str, Any]]:
        dead = self._process.poll() is not None
        output = self._unfinished + (self._process.stdout.read() or b"")
        *lines, self._unfinished = output.split(b"\n")
        events = []
        for line in lines:
            text, _mark, event = line.decode("utf-8", "replace").partition(EVENT_MARK)
            events += [json.loads(event)] if event else []
            self.messages += [text.strip()] if text.strip() else []
        self.pid = next((event["pid"] for event in events if "pid" in event), self.pid)
        if dead and not events:
            raise EngineError(self._obituary())
        return events

    def _obituary(self) -> str:
        if any(line.startswith("Traceback") for line in self.messages):
            return _("The engine failed: {reason}").format(reason=self.messages[-1])
        return _("The engine stopped unexpectedly. The computer may have run out of memory.")

    def kill(self) -> None:
        """PythonSlicer is only a launcher, so the engine is also ended by its own number."""
        if self._process.poll() is None:
            if self.pid is not None:
                with suppress(OSError):
                    os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._process.kill()
        self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()


def end_idle_workers() -> None:
    """Free their memory, and let the next see newly installed packages."""
    while _idle:
        _idle.popitem()[1].kill()
