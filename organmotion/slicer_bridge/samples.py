"""Generated scans with known truth, for the Sample Data module."""

from collections.abc import Callable
from typing import Any

from organmotion.slicer_bridge.settings import fill_in

_SEED, _FRAMES = 1, 20


def heart_sample(scene: Any) -> dict[str, Any]:
    from organmotion.phantoms.heart import HeartPhantom
    from organmotion.slicer_bridge.scene import from_scene, to_scene, views

    cine = to_scene.add_cine(scene, "Heart phantom", HeartPhantom(_SEED).cine(_FRAMES)[0])
    views.show_layers(scene, [(from_scene.shown_volume(cine), 1)])
    return {"subject": "heart", "scan": cine, "observation": cine, "segmentation": None}


def organ_sample(scene: Any) -> dict[str, Any]:
    """A 4D CT with its liver, tumour and a target, and a sagittal MRI cine of another day."""
    import slicer

    from organmotion.io.text.landmarks import Landmarks
    from organmotion.phantoms.breathing import LIVER, TUMOUR, BreathingPhantom
    from organmotion.slicer_bridge.scene import from_scene, to_scene, views

    phantom = BreathingPhantom(_SEED)
    ct, labels = phantom.scan()
    scan = to_scene.add_cine(scene, "Breathing CT", ct)
    mri = to_scene.add_cine(scene, "Breathing MRI", phantom.feed(phantom.plane())[0])
    volume = from_scene.shown_volume(scan)
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(500, 40)
    likes = {LIVER: slicer.vtkSegment(), TUMOUR: slicer.vtkSegment()}
    for label, name, colour in (
        (LIVER, "Liver", (0.9, 0.6, 0.3)),
        (TUMOUR, "GTV", (0.9, 0.2, 0.3)),
    ):
        likes[label].SetName(name)
        likes[label].SetColor(*colour)
    drawn = to_scene.add(scene, "vtkMRMLSegmentationNode", "Breathing structures")
    to_scene.add_segments(drawn, labels, likes)
    targets = to_scene.add(scene, "vtkMRMLMarkupsFiducialNode", "Breathing targets")
    to_scene.set_points_list(targets, Landmarks(["Tumour"], phantom.tumour[None]))
    targets.CreateDefaultDisplayNodes()
    views.show_layers(scene, [(volume, 1)])
    nodes = {"scan": scan, "observation": mri, "segmentation": drawn, "organ_targets": targets}
    return {"subject": "organ", **nodes}


def lung_sample(scene: Any) -> dict[str, Any]:
    from organmotion.io.text.landmarks import Landmarks
    from organmotion.phantoms.lungs import lung_phantom
    from organmotion.slicer_bridge.scene import to_scene, views

    phantom, nodes = lung_phantom(_SEED), {}
    for side, name in (("fixed", "Inhale"), ("moving", "Exhale")):
        volume = nodes[side] = to_scene.add(scene, "vtkMRMLScalarVolumeNode", name)
        to_scene.set_volume(volume, getattr(phantom, side))
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        volume.GetDisplayNode().SetWindowLevel(1400, -500)
        points = to_scene.add(scene, "vtkMRMLMarkupsFiducialNode", f"{name} landmarks")
        marks = getattr(phantom, f"{side}_landmarks")[:30]
        to_scene.set_points_list(points, Landmarks([str(n + 1) for n in range(len(marks))], marks))
        points.CreateDefaultDisplayNodes()
        points.SetDisplayVisibility(False)
        nodes[f"{side}_landmarks"] = points
    views.show_layers(scene, [(nodes["fixed"], 1), (nodes["moving"], 0.5)])
    return nodes


def register_sample(
    module: str, name: str, icon: str, make: Callable[[Any], dict[str, Any]]
) -> None:
    """Loading the sample also fills in the module's form."""
    import slicer
    from SampleData import SampleDataLogic

    def load(source: Any) -> None:
        with slicer.util.WaitCursor():
            nodes = make(slicer.mrmlScene)
        fill_in(slicer.mrmlScene, module, nodes)
        if slicer.app.layoutManager() is not None:
            slicer.util.resetSliceViews()

    SampleDataLogic.registerCustomSampleDataSource(
        category="OrganMotion",
        sampleName=name,
        uris="",
        customDownloader=load,
        thumbnailFileName=icon,
    )
