"""A job for the engine's child process: its files, its commands, and what the child answers."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from organmotion.errors import ALIGNMENT_FAILED, InputError

Listener = Callable[[str, float], None]
_CHILD = Path(__file__).resolve().parents[1] / "cli" / "child.py"


def interpreter() -> str:
    return shutil.which("PythonSlicer") or sys.executable


class Job:
    """Commands to run in order, and then `finish`, which puts their results into the scene.

    Nothing touches the scene before `finish`, so a job that fails or is cancelled leaves no trace.
    """

    def __init__(self) -> None:
        self._scratch = TemporaryDirectory(prefix="organmotion-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        self.commands: list[list[str]] = []
        self.finish: Callable[[], Any] = lambda: None
        self._node_names: dict[str, str] = {}
        self._messages: list[str] = []

    def file_for(self, node: Any, suffix: str) -> Path:
        """A path to export `node` to. Messages about the file will name the node instead."""
        path = self.folder / f"input{len(self._node_names)}{suffix}"
        self._node_names[str(path)] = node.GetName()
        return path

    def add(self, *arguments: object) -> None:
        self.commands.append([str(_CHILD), *map(str, arguments)])

    def hear(self, line: bytes, listener: Listener) -> None:
        """Take one line of the child's output."""
        text = line.decode("utf-8", "replace").strip()
        if text.startswith('["'):
            listener(*json.loads(text))
        elif text:
            self._messages.append(text)

    def check(self, status: int) -> None:
        """Raise what a command's exit status means."""
        last = self._messages[-1] if self._messages else "no message"
        for path, name in self._node_names.items():
            last = last.replace(path, name)
        if status == 2:
            raise InputError(last.removeprefix("Error: "))
        if status not in (0, ALIGNMENT_FAILED):
            raise RuntimeError(f"The engine stopped with status {status}: {last}")

    def close(self) -> None:
        self._scratch.cleanup()

    def run(self, python: str | None = None, listener: Listener = lambda stage, share: None) -> Any:
        """Do the whole job and wait for it, as a batch script wants."""
        try:
            for command in self.commands:
                with subprocess.Popen(
                    [python or interpreter(), *command],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                ) as child:
                    for line in child.stdout or ():
                        self.hear(line, listener)
                self.check(child.returncode)
            return self.finish()
        finally:
            self.close()
