"""Work for the engine, written as a generator that pauses wherever the window should redraw."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

from organmotion.errors import NOT_TO_BE_TRUSTED, InputError
from organmotion.geometry.image import Image
from organmotion.io.images import write_image
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.worker import Worker

T = TypeVar("T")
Steps = Generator[None, None, T]
_TURN_S = 0.02


def aside(work: Callable[..., T], *arguments: Any) -> Steps[T]:
    """Do slow work on arrays and files in a thread. It must not touch the scene.

    Slicer lets Python's threads run only while Python does, so each turn waits a little.
    """
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, *arguments)
        while wait([future], _TURN_S).not_done:
            yield
    yield
    return future.result()


class Job(Generic[T]):
    """One run of the engine, done in steps and with its own temporary folder.

    Steps change the scene only in `all_or_nothing`, so one that is cut short leaves no trace.

    `python` runs the engine; by default it is Slicer's own interpreter.
    """

    def __init__(self, python: str | None, steps: Callable[[Job[T]], Steps[T]]) -> None:
        self._scratch = TemporaryDirectory(prefix="organmotion-", ignore_cleanup_errors=True)
        self.folder, self._python = Path(self._scratch.name), python
        self.stage, self.share = "start", 0.0
        self.worker: Worker | None = None
        self.result: T
        self._names: dict[str, str] = {}
        self._steps = steps(self)

    def file_for(self, node: Any, suffix: str) -> Path:
        """A path to export `node` to. Messages about the file will name the node instead."""
        path = self.folder / f"input{len(self._names):03d}{suffix}"
        self._names[str(path)] = node.GetName()
        return path

    def exported(self, node: Any, image: Image) -> Steps[Path]:
        path = self.file_for(node, ".nrrd")
        yield
        yield from aside(write_image, path, image.array, image.grid)
        return path

    def request(
        self,
        request: dict[str, Any],
        hear: Callable[[dict[str, Any]], Iterable[None]] = lambda event: (),
    ) -> Steps[None]:
        """Pause until it is done. `hear` gets each event, and an empty one at each pause."""
        worker = self.worker = Worker.take(self._python)
        worker.messages.clear()
        worker.send(request)
        status = None
        while status is None:
            yield
            for event in [*worker.events(), {}]:
                self.stage, self.share = event.get("progress", (self.stage, self.share))
                status = event.get("status", status)
                if status is None:
                    yield from hear(event)
        self.worker = None
        worker.release()
        if status not in (0, NOT_TO_BE_TRUSTED):
            message = "\n".join(worker.messages).rpartition("Error: ")[2]
            for path, name in self._names.items():
                message = message.replace(path, name)
            raise InputError(message)

    def command(self, *arguments: object) -> Steps[None]:
        return self.request({"kind": "command", "arguments": [str(word) for word in arguments]})

    def advance(self) -> bool:
        """Do the next step, and say whether `result` is ready."""
        try:
            next(self._steps)
        except StopIteration as done:
            self.result = done.value
            self.cancel()
            return True
        except BaseException:
            self.cancel()
            raise
        return False

    def cancel(self) -> None:
        self._steps.close()
        if self.worker is not None:
            self.worker.kill()
            self.worker = None
        self._scratch.cleanup()

    def wait(self) -> T:
        """Do the whole job, as a batch script wants."""
        try:
            while not self.advance():
                time.sleep(0.002 if self.worker else 0)
        finally:
            self.cancel()
        return self.result


def engine_options(device: str, model: str | Path) -> list[object]:
    return [
        "--device",
        device,
        *(word for path in model_folders(model) for word in ("--model", path)),
    ]


def model_folders(model: str | Path) -> list[Path]:
    """A model folder, or a folder of them. Blank means the bundled models."""
    if not str(model).strip():
        return []
    folder = Path(model)
    found = [*folder.glob("model.json")] or sorted(folder.glob("*/model.json"))
    if not found:
        raise InputError(_("{folder} holds no trained model.").format(folder=folder))
    return [path.parent for path in found]


def all_or_nothing(scene: Any, steps: Steps[T]) -> Steps[T]:
    """Steps that add nodes. If they fail or are cancelled, those nodes are removed again."""
    added: list[Any] = []
    try:
        while True:
            before = set(scene.GetNodes())
            try:
                next(steps)
            finally:
                added += [node for node in scene.GetNodes() if node not in before]
            yield
    except StopIteration as done:
        result: T = done.value
        return result
    except BaseException:
        for node in reversed(added):
            if node.GetScene() is not None and not node.IsSingleton():
                scene.RemoveNode(node)
        raise
