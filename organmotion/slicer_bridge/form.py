"""What the two modules' forms share: Apply, Cancel, progress, and the child process under Qt."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from organmotion.errors import InputError
from organmotion.slicer_bridge.packages import ensure_packages
from organmotion.slicer_bridge.worker import Job, interpreter


class JobForm(ScriptedLoadableModuleWidget):
    """Loads `UI/<module>.ui`, which must have `applyButton`, `progressBar` and `statusLabel`."""

    needs_torch = False

    def make_job(self) -> Job:
        raise NotImplementedError

    def show_result(self, result: Any) -> str:
        """Bring a finished job's result into view, and say in a line what it was."""
        raise NotImplementedError

    def setup(self) -> None:
        super().setup()
        form = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        form.setMRMLScene(slicer.mrmlScene)
        self._job: Job | None = None
        self._process = qt.QProcess()
        self._process.setProcessChannelMode(qt.QProcess.MergedChannels)
        self._process.connect("readyReadStandardOutput()", self._read)
        self._process.connect("finished(int,QProcess::ExitStatus)", self._exited)
        self._process.connect("errorOccurred(QProcess::ProcessError)", self._failed)
        self.ui.applyButton.connect("clicked(bool)", self._apply_or_cancel)
        closing = slicer.mrmlScene.StartCloseEvent
        self._observer = slicer.mrmlScene.AddObserver(closing, lambda *event: self._end(""))
        self._end("")

    def cleanup(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._observer)
        self._end("")

    def _apply_or_cancel(self) -> None:
        if self._job is not None:
            self._end(_("Cancelled."))
            return
        with slicer.util.tryWithErrorDisplay(_("Could not start.")):
            try:
                ensure_packages(self.moduleName, self.needs_torch)
                self._job = self.make_job()
            except InputError as error:
                self._end(str(error))
                return
            self.ui.applyButton.text = _("Cancel")
            self.ui.progressBar.visible = True
            self._show_progress("start", 0)
            self._start(self._job)

    def _start(self, job: Job) -> None:
        self._unfinished_line = b""
        self._process.start(interpreter(), job.commands.pop(0))

    def _show_progress(self, stage: str, share: float) -> None:
        self.ui.statusLabel.text = _("Working: {stage}").format(stage=stage)
        self.ui.progressBar.value = round(100 * share)

    def _read(self) -> None:
        output = self._unfinished_line + self._process.readAllStandardOutput().data()
        *lines, self._unfinished_line = output.split(b"\n")
        for line in lines:
            if self._job is not None:
                self._job.hear(line, self._show_progress)

    def _failed(self, error: int) -> None:
        if error == qt.QProcess.FailedToStart:
            self._end(_("Could not start {python}.").format(python=interpreter()))

    def _exited(self, status: int, how: int) -> None:
        job = self._job
        if job is None:
            return
        try:
            self._read()
            job.check(status if how == qt.QProcess.NormalExit else -1)
            if job.commands:
                self._start(job)
            else:
                self._end(self.show_result(job.finish()))
        except InputError as error:
            self._end(str(error))
        except Exception as error:
            self._end(str(error))
            raise

    def _end(self, message: str) -> None:
        job, self._job = self._job, None
        if self._process.state() != qt.QProcess.NotRunning:
            self._process.kill()
            self._process.waitForFinished(1000)
        if job is not None:
            job.close()
        self.ui.applyButton.text = _("Apply")
        self.ui.progressBar.visible = False
        self.ui.statusLabel.text = message
