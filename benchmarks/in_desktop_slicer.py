"""How long Slicer's window blocks, and how fast the live view runs, on the sample data.

Slicer --additional-module-paths MedTetSlicer FastForwardRegistration \
    --python-script benchmarks/in_desktop_slicer.py
"""

import sys
import time
from pathlib import Path

import numpy as np
import qt
import slicer

sys.path.append(str(Path(__file__).resolve().parents[1] / "Testing" / "Desktop"))
from click_through import form_with_sample


def watch(name, done, value=lambda: None):
    """Run Qt's own event loop until `done`. Returns how often `value` changed a second."""
    loop, timer, times, values = qt.QEventLoop(), qt.QTimer(), [time.monotonic()], set()

    def beat():
        times.append(time.monotonic())
        values.add(value())
        if done(times[-1] - times[0]):
            loop.quit()

    timer.connect("timeout()", beat)
    timer.start(5)
    loop.exec_()
    timer.stop()
    blocks = 1000 * np.diff(times)
    print(f"| {name} | {times[-1] - times[0]:.1f} | {blocks.max():.0f} | {(blocks > 100).sum()} |")
    return len(values) / (times[-1] - times[0])


def run(name, widget, button):
    for turn in ("first", "again"):
        watch("Idle", lambda seconds: seconds > 1)
        qt.QTimer.singleShot(0, lambda: button.click())
        watch(f"{name}, {turn}", lambda seconds: seconds > 0.5 and widget.presenter.job is None)


def heart():
    widget = form_with_sample("MedTetSlicer", "Heart phantom")
    ui = widget.ui
    run("Build", widget, ui.buildButton)
    ui.slices.text = "5"
    run("Track", widget, ui.trackButton)
    ui.live_folder.currentPath = slicer.util.tempDirectory()
    qt.QTimer.singleShot(0, lambda: ui.replayButton.click())
    watch("Starting live", lambda seconds: seconds > 3 and ui.indicator.text == "TRACKING")
    view = widget.presenter.live
    rate = watch("Live", lambda seconds: seconds > 20, lambda: view.measures.get("time_s"))
    print(f"Live view: {rate:.1f} pictures a second, of a feed of 25.")
    widget.presenter.cancel()


if __name__ == "__main__":
    slicer.util.mainWindow().resize(1600, 1000)
    print("| Step | Seconds | Longest block, ms | Blocks over 100 ms |")
    heart()
    form = form_with_sample("FastForwardRegistration", "Lung phantoms")
    run("Register", form, form.ui.applyButton)
    slicer.util.exit(0)
