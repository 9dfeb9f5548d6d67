"""A form's state and rules, without Qt. The widget only mirrors them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from organmotion.errors import InputError
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Job
from organmotion.slicer_bridge.settings import Settings
from organmotion.slicer_bridge.worker import EngineError

Choices = dict[str, str]


@dataclass(frozen=True)
class Action:
    """A button that starts a job. `check` raises the reason why it cannot.

    `arrange` lays out the views for the result. `finish` shows it, and says what it was.
    """

    check: Callable[[], object]
    job: Callable[[], Job[Any]]
    finish: Callable[[Any], str]
    arrange: Callable[[Any], None] = lambda result: None


class Presenter(ABC):
    """The base of a form's state and rules.

    `message` is the status line. One job runs at a time.
    """

    def __init__(self, scene: Any, module: str, defaults: Mapping[str, Any]) -> None:
        self.scene = scene
        self.settings = Settings(scene, module, {"device": "auto", "model": "", **defaults})
        self.actions: dict[str, Action] = {}
        self.job: Job[Any] | None = None
        self.running = self.message = ""
        self._loaded = False

    @abstractmethod
    def needs_torch(self) -> bool: ...

    @abstractmethod
    def refresh(self) -> None:
        """Follow what has changed in the settings or the scene."""

    def choices(self) -> dict[str, Choices]:
        """For each list to choose from: its labels, by the keys that the settings hold."""
        return {"device": {"auto": _("Automatic"), "cpu": _("CPU"), "cuda": _("GPU (CUDA)")}}

    def obstacle(self, action: str) -> str:
        """Why its button is disabled, or nothing."""
        try:
            self.actions[action].check()
        except InputError as error:
            return str(error)
        return ""

    def start(self, action: str) -> None:
        self.job, self.running, self.message = self.actions[action].job(), action, ""

    def tick(self) -> bool:
        """Take the job one step on. True once it has ended, however that was."""
        if self.job is None:
            return False
        try:
            action = self.actions[self.running]
            # Showing the result gets a turn of its own, after the job's last.
            if not self._loaded:
                self._loaded = self.job.advance()
                if self._loaded:
                    action.arrange(self.job.result)
                return False
            self._end(action.finish(self.job.result))
        except (InputError, EngineError, OSError) as error:
            self._end(str(error))
        except Exception as error:
            self._end(_("Failed: {reason}").format(reason=error))
            raise
        return True

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self._end("" if self._loaded else _("Cancelled."))

    def _end(self, message: str) -> None:
        self.job, self.running, self.message = None, "", message
        self._loaded = False

    def progress(self) -> tuple[str, float]:
        """The stage in words, and the share of it that is done."""
        stages = {
            "start": _("Starting"),
            "read": _("Reading"),
            "shape": _("Building the heart"),
            "track": _("Following the frames"),
            "mesh": _("Meshing the labels"),
            "modes": _("Finding the modes of the breath"),
            "prepare": _("Preparing"),
            "clouds": _("Finding the structures"),
            "search": _("Searching for a start"),
            "verdict": _("Checking the result"),
            "wall": _("Finding the wall"),
            "paint": _("Painting"),
            "fibres": _("Laying the fibres"),
            "check": _("Checking the result"),
            "write": _("Collecting the results"),
        }
        return (stages.get(self.job.stage, _("Aligning")), self.job.share) if self.job else ("", 0)
