"""Clicks through both forms in desktop Slicer, on the sample data. Exits with 0 if all is well.

Slicer --additional-module-paths MedTetSlicer FastForwardRegistration \
    --python-script Testing/Desktop/click_through.py
"""

import sys
import time
import traceback

import SimpleITK as sitk
import slicer


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "Timed out."
        slicer.app.processEvents()
        time.sleep(0.005)


def form_with_sample(module, sample):
    slicer.mrmlScene.Clear(False)
    slicer.util.selectModule(module)
    widget = slicer.util.getModuleWidget(module)
    action = next(iter(widget.presenter.actions))
    until(lambda: not getattr(widget.ui, f"{action}Button").enabled, 5)
    assert getattr(widget.ui, f"{action}Reason").text
    (source,) = (
        s for s in slicer.modules.sampleDataSources["OrganMotion"] if s.sampleName == sample
    )
    source.customDownloader(source)
    until(lambda: getattr(widget.ui, f"{action}Button").enabled, 5)
    return widget


def run(widget, button):
    button.click()
    assert widget.presenter.job is not None
    until(lambda: widget.presenter.job is None)


def heart():
    widget = form_with_sample("MedTetSlicer", "Heart phantom")
    ui = widget.ui
    ui.buildButton.click()
    ui.cancelButton.click()
    assert (widget.presenter.job, ui.heart.currentNode()) == (None, None)
    run(widget, ui.buildButton)
    assert "EF" in ui.statusLabel.text, ui.statusLabel.text
    assert ui.reportButton.enabled
    camera = slicer.app.layoutManager().threeDWidget(0).threeDView().cameraNode()
    assert abs(camera.GetFocalPoint()[2] - widget.presenter.record.facts["centre"][2]) < 1

    ui.colour.currentIndex, ui.cutaway.checked = ui.colour.findData("radial"), True
    display = widget.presenter.record.get("cutaway").GetDisplayNode()
    assert (display.GetVisibility3D(), display.GetActiveScalarName()) == (True, "radial")

    ui.correctButton.click()
    assert slicer.util.selectedModule() == "SegmentEditor"
    slicer.util.selectModule("MedTetSlicer")
    assert ui.segmentation.currentNode() is not None

    built, ui.slices.text = ui.heart.currentNode(), "5"
    run(widget, ui.trackButton)
    assert ui.heart.currentNode() is not built, ui.statusLabel.text

    ui.live_folder.currentPath = slicer.util.tempDirectory()
    ui.replayButton.click()
    until(lambda: ui.indicator.text == "TRACKING")
    chart = widget.presenter.live.nodes.record.get("chart")
    table = chart.GetNthPlotSeriesNode(0).GetTableNode()
    until(lambda: table.GetNumberOfRows() > 10, 30)
    assert chart.GetXAxisRange()[0] <= float(table.GetCellText(0, 0)) < chart.GetXAxisRange()[1]
    ui.adjustButton.click()
    assert ui.indicator.text == "ALIGN"
    ui.confirmButton.click()
    until(lambda: ui.indicator.text == "TRACKING", 10)
    ui.stopButton.click()
    until(lambda: widget.presenter.job is None, 10)
    assert "Stopped" in ui.statusLabel.text, ui.statusLabel.text

    scene_file = f"{slicer.util.tempDirectory()}/scene.mrb"
    assert slicer.util.saveScene(scene_file)
    slicer.mrmlScene.Clear(False)
    slicer.util.loadScene(scene_file)
    widget.onReload()
    old, widget = widget, slicer.util.getModuleWidget("MedTetSlicer")
    assert (widget.ui.slices.text, widget.ui.trackButton.enabled) == ("5", True)
    slicer.mrmlScene.Clear(False)
    until(lambda: not widget.ui.trackButton.enabled, 5)
    assert not old._timer.isActive()


def organ():
    widget = form_with_sample("MedTetSlicer", "Breathing phantom")
    ui = widget.ui
    assert widget.presenter.is_organ
    assert ui.reference_frame.visible
    assert not ui.long_axis.visible
    assert not ui.cutaway.visible
    run(widget, ui.buildButton)
    assert "GTV moves" in ui.statusLabel.text, ui.statusLabel.text
    assert (ui.reportButton.enabled, ui.failureLabel.visible) == (True, False)
    assert (ui.organ.nodeCount(), ui.heart.nodeCount()) == (1, 0)

    built = ui.organ.currentNode()
    run(widget, ui.trackButton)
    assert ui.organ.currentNode() is not built, ui.statusLabel.text

    ui.live_folder.currentPath = slicer.util.tempDirectory()
    ui.replayButton.click()
    until(lambda: ui.indicator.text == "TRACKING" and "Tumour ±" in ui.indicatorDetail.text)
    ui.stopButton.click()
    until(lambda: widget.presenter.job is None, 10)

    scene_file = f"{slicer.util.tempDirectory()}/scene.mrb"
    assert slicer.util.saveScene(scene_file)
    slicer.mrmlScene.Clear(False)
    slicer.util.loadScene(scene_file)
    until(lambda: ui.trackButton.enabled, 5)
    assert widget.presenter.record.get("itv").GetSegmentation().GetNumberOfSegments() == 2
    ui.subject.currentIndex = ui.subject.findData("heart")
    assert (ui.long_axis.visible, ui.trackButton.enabled) == (True, False)


def cine_file():
    files, folder = slicer.app.coreIOManager(), slicer.util.tempDirectory()
    for name, size in (("cine", [8, 8, 8, 3]), ("volume", [8, 8, 8])):
        sitk.WriteImage(sitk.Image(size, sitk.sitkInt16), f"{folder}/{name}.nii.gz")
    assert files.fileType(f"{folder}/volume.nii.gz") != "OrganMotionCine"
    path = f"{folder}/cine.nii.gz"
    sequence = slicer.util.loadNodeFromFile(path, files.fileType(path))
    assert sequence.GetNumberOfDataNodes() == 3
    until(lambda: slicer.util.getModuleWidget("MedTetSlicer").ui.scan.currentNode() is sequence, 5)


def registration():
    widget = form_with_sample("FastForwardRegistration", "Lung phantoms")
    ui = widget.ui
    ui.clouds.checked = ui.jacobian.checked = True
    run(widget, ui.applyButton)
    assert "passed" in ui.summaryLabel.text, ui.statusLabel.text
    assert ui.errorsTable.rowCount == ui.fixed_landmarks.currentNode().GetNumberOfControlPoints()

    ui.errorsTable.sortItems(2)
    ui.errorsTable.cellClicked(0, 0)
    number = int(ui.errorsTable.item(0, 0).text()) - 1
    height = ui.fixed_landmarks.currentNode().GetNthControlPointPositionWorld(number)[2]
    red = slicer.app.layoutManager().sliceWidget("Red").sliceLogic()
    assert abs(red.GetSliceOffset() - height) < 1
    ui.blend.value = 0
    assert red.GetSliceCompositeNode().GetForegroundOpacity() == 0.5

    ui.applyButton.click()
    slicer.mrmlScene.Clear(False)
    assert widget.presenter.job is None


if __name__ == "__main__":
    status, raised = 1, []
    sys.excepthook = lambda *error: raised.append(traceback.format_exception(*error))
    try:
        heart()
        organ()
        cine_file()
        registration()
        assert not raised, raised
        status = 0
        print("Both modules work.")
    except Exception:
        traceback.print_exc()
    finally:
        slicer.util.exit(status)
