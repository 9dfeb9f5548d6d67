"""The Qt side that both modules share: it mirrors a presenter onto `UI/<module>.ui`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

if TYPE_CHECKING:
    from organmotion.slicer_bridge.presenter import Presenter

# By widget class: its signal, and the property that holds its value, if one does.
_BINDINGS = {
    "qMRMLNodeComboBox": ("currentNodeChanged(vtkMRMLNode*)", ""),
    "qMRMLCheckableNodeComboBox": ("checkedNodesChanged()", ""),
    "QComboBox": ("currentIndexChanged(int)", ""),
    "QLineEdit": ("textChanged(QString)", "text"),
    "QCheckBox": ("toggled(bool)", "checked"),
    "QSlider": ("valueChanged(int)", "value"),
    "ctkPathLineEdit": ("currentPathChanged(QString)", "currentPath"),
}
_BUSY_MS, _IDLE_MS = 10, 400


def _value(widget: Any) -> Any:
    kind = widget.className()
    if kind == "qMRMLNodeComboBox":
        return widget.currentNode()
    if kind == "qMRMLCheckableNodeComboBox":
        return list(widget.checkedNodes())
    if kind == "QComboBox":
        return widget.itemData(widget.currentIndex) or ""
    return getattr(widget, _BINDINGS[kind][1])


def _set_value(widget: Any, value: Any) -> None:
    kind = widget.className()
    if kind == "qMRMLNodeComboBox":
        widget.setCurrentNodeID(value.GetID() if value else "")
    elif kind == "qMRMLCheckableNodeComboBox":
        for node in {*widget.checkedNodes(), *value}:
            widget.setCheckState(node, qt.Qt.Checked if node in value else qt.Qt.Unchecked)
    elif kind == "QComboBox":
        widget.currentIndex = widget.findData(value)
    else:
        setattr(widget, _BINDINGS[kind][1], value)


class Form(ScriptedLoadableModuleWidget):
    """A module's widget, kept in step with its presenter.

    Each setting has a widget of its name, and each action a `<name>Button` and `<name>Reason`.

    The form also has `statusLabel`, `progressBar` and `cancelButton`.
    """

    def make_presenter(self) -> "Presenter":
        raise NotImplementedError

    def connect_rest(self) -> None:
        """Connect the module's own buttons."""

    def update_rest(self) -> None:
        """Bring the module's own widgets up to date."""

    def setup(self) -> None:
        super().setup()
        form = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.presenter: Any = self.make_presenter()
        self._choices: dict[str, Any] = {}
        # After Reload, the module is open already.
        self._updating, self._entered = False, getattr(self.parent, "isEntered", False)
        self._updated = 0.0
        self._status: object = None
        self._pages = TemporaryDirectory(prefix="organmotion-")
        for field in self.presenter.settings.defaults:
            widget = getattr(self.ui, field)
            if widget.className().startswith("qMRML"):
                widget.setMRMLScene(slicer.mrmlScene)
            widget.connect(_BINDINGS[widget.className()][0], self._slot(self._edited, field))
        for action in self.presenter.actions:
            self.on_click(f"{action}Button", self._start, action)
        self.on_click("cancelButton", self.presenter.cancel)
        self.connect_rest()
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._tick)
        scene = slicer.mrmlScene
        self._observer = scene.AddObserver(
            scene.StartCloseEvent, lambda *_: self.presenter.cancel()
        )
        self.update()

    def _slot(self, function: Callable[..., object], *arguments: Any) -> Callable[[], None]:
        """PythonQt drops a signal's arguments only for a plain function."""

        def slot() -> None:
            if not self._updating and not slicer.mrmlScene.IsBatchProcessing():
                function(*arguments)
                self.update()

        return slot

    def on_click(self, button: str, function: Callable[..., object], *arguments: Any) -> None:
        getattr(self.ui, button).connect("clicked(bool)", self._slot(function, *arguments))

    def enter(self) -> None:
        self._entered = True
        self.update()

    def exit(self) -> None:
        self._entered = False

    def cleanup(self) -> None:
        from organmotion.slicer_bridge.worker import end_idle_workers

        # After Reload the old widgets linger, and their signals must not start the timer again.
        self._updating = True
        self._timer.stop()
        slicer.mrmlScene.RemoveObserver(self._observer)
        self.presenter.cancel()
        end_idle_workers()
        self._pages.cleanup()

    def onReload(self) -> None:
        """Slicer itself reloads only the entry file."""
        for name in [name for name in sys.modules if name.startswith(f"{self.moduleName}Lib")]:
            del sys.modules[name]
        super().onReload()

    def open_page(self, html: str) -> None:
        path = Path(self._pages.name) / "report.html"
        path.write_text(html, encoding="utf-8")
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))

    def _edited(self, field: str) -> None:
        self.presenter.settings[field] = _value(getattr(self.ui, field))

    def _start(self, action: str) -> None:
        from organmotion.slicer_bridge.packages import ensure_packages

        with slicer.util.tryWithErrorDisplay(_("Could not start.")):
            try:
                ensure_packages(self.moduleName, self.presenter.needs_torch())
            except RuntimeError as error:
                self.presenter.message = str(error)
            else:
                self.presenter.start(action)

    def _tick(self) -> None:
        if self._updating:
            return
        # Making results visible runs Qt's event loop, and with it this timer.
        self._updating = True
        try:
            if self.presenter.tick() and slicer.app.layoutManager() is not None:
                self.job_ended()
        finally:
            self._updating = False
            if self.presenter.job is None or time.monotonic() > self._updated + _IDLE_MS / 1000:
                self.update()
            else:
                self.update_status()

    def job_ended(self) -> None:
        """Bring up whatever of the main window its result needs."""

    def update_status(self) -> None:
        """The few widgets that must keep up with a running job."""
        stage, share = self.presenter.progress()
        status = stage or self.presenter.message, round(100 * share), bool(stage)
        if status != self._status:
            self._status, ui = status, self.ui
            ui.statusLabel.text, ui.progressBar.visible = status[0], bool(stage)
            ui.statusLabel.visible = bool(status[0])
            # A stage that reports no share gets a bar that just moves.
            ui.progressBar.maximum, ui.progressBar.value = 100 * (share > 0), status[1]

    def _update_fields(self) -> None:
        presenter = self.presenter
        presenter.refresh()
        for field, choices in presenter.choices().items():
            if self._choices.get(field) != choices:
                self._choices[field], box = choices, getattr(self.ui, field)
                box.clear()
                for key, label in choices.items():
                    box.addItem(label, key)
        for field in presenter.settings.defaults:
            widget, value = getattr(self.ui, field), presenter.settings[field]
            if _value(widget) != value:
                _set_value(widget, value)

    def update(self) -> None:
        presenter, ui = self.presenter, self.ui
        busy = presenter.job is not None
        if self._updating or slicer.mrmlScene.IsBatchProcessing():
            return
        self._updating = True
        try:
            self._update_fields()
            for action in presenter.actions:
                reason = "" if busy else presenter.obstacle(action)
                button, label = getattr(ui, f"{action}Button"), getattr(ui, f"{action}Reason")
                button.enabled, label.text, label.visible = (
                    not busy and not reason,
                    reason,
                    bool(reason),
                )
            ui.cancelButton.visible = bool(presenter.progress()[0])
            self.update_status()
            self.update_rest()
        finally:
            self._updating, self._updated = False, time.monotonic()
            if busy or self._entered:
                self._timer.start(_BUSY_MS if busy else _IDLE_MS)
            else:
                self._timer.stop()
