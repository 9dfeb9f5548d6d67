"""Writes `release_0_2_0.tar.xz`: what that release stored, and the values that it got from it.

It needs that release's code (commit 3ce64c6), and so does not run on today's:

    PYTHONPATH=CHECKOUT:CHECKOUT/MedTetSlicer python write_with_0_2_0.py SLICER_CORE_PYTHON

Every input is a generated phantom. To keep the archive small, the phantom has no noise, the mesh's
cells are 8 mm wide in place of 3.5, and the models are narrow and have random weights.
"""

import csv
import json
import subprocess
import sys
import tarfile
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

ARCHIVE = Path(__file__).resolve().with_name("release_0_2_0.tar.xz")
KEPT = "shape cine motion cascade feed.igtl scene.mrb systole.nrrd fixed.nrrd moving.nrrd"
HEART_FILES = ("heart.json", "heart.vtu", "crop.nrrd", "beat.npy", "report.json")


def run(words):
    from organmotion.cli.app import main

    with suppress(SystemExit):
        main([*words.split(), "--device", "cpu"])


def volumes(folder):
    with Path(folder, "measures.csv").open() as file:
        return [[float(row["lv_ml"]), float(row["rv_ml"])] for row in csv.DictReader(file)]


def write_scans():
    from organmotion.geometry.grid import Grid
    from organmotion.io.images import write_cine, write_image
    from organmotion.phantoms.heart import HeartPhantom

    class Noiseless(HeartPhantom):
        def _scanned(self, points, contraction):
            labels, brightness = self._tissues(points, contraction)
            return (400 * brightness).astype(np.int16), labels

    phantom = Noiseless(2)
    write_cine(Path("cine.nrrd"), phantom.cine(5)[0])
    for name, contraction in (("diastole", 0), ("systole", 1)):
        write_image(Path(f"{name}.nrrd"), phantom.frame(contraction)[0].array, phantom.grid)
    grid = Grid.centred((0, 0, 0), (32, 32, 32), 4)
    for name, radii in (("fixed", (45, 35, 30)), ("moving", (38, 40, 33))):
        organ = np.linalg.norm(grid.points() / radii, axis=-1) < 1
        write_image(Path(f"{name}.nrrd"), organ.view("u1"), grid)
    return phantom


def write_models():
    from dataclasses import asdict

    import torch

    from organmotion.heart.motion_network import MotionNetwork, MotionSettings
    from organmotion.models.folder import write_model
    from organmotion.registration.cascade import Cascade, CascadeSettings

    torch.manual_seed(0)
    cascade = CascadeSettings([[16, 16], [12, 8]], False, 6, (4, 4, 4))
    for name, kind, make, settings in (
        ("motion", "motion", MotionNetwork, MotionSettings(8, 8, 2)),
        ("cascade", "abdomen-two-step", Cascade, cascade),
    ):
        network = make(settings)
        for weights in network.parameters():
            weights.data += 0.05 * torch.randn_like(weights)
        Path(name).mkdir()
        write_model(Path(name), {"kind": kind, "settings": asdict(settings)}, network)


def write_recording(phantom):
    from organmotion.geometry.image import Image
    from organmotion.geometry.rigid import Rigid
    from organmotion.live.items import Reading, Slices, When
    from organmotion.live.recording import Recorder, Turn

    recorder, moved = Recorder(Path("feed.igtl"), 0, print), Rigid(np.eye(3), np.array([30, 0, 0]))
    recorder.add(moved)
    for number, contraction in enumerate((0, 0.5, 1)):
        when, plane = When(0.2 * number, 0.2 * number), phantom.frame(contraction)[0].slice(5)
        recorder.add(Slices(when, Image(plane.array, moved.grid(plane.grid))))
        recorder.add(Turn())
    recorder.add(Reading(When(0.6, 0.6), "lv_ml", 110.0))
    recorder.add(Turn())
    recorder.close()


def write_scene(engine):
    """In slicer-core: the heart as Build loads it. Returns what Track then makes of systole."""
    import slicer

    from MedTetSlicerLib.logic import MedTetSlicerLogic, TrackInputs
    from MedTetSlicerLib.results import Loader, Origin
    from organmotion.slicer_bridge.job import Job

    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    scene.SetDataIOManager(manager := slicer.vtkDataIOManager())
    manager.SetCacheManager(cache := slicer.vtkCacheManager())
    cache.SetRemoteCacheDirectory(str(Path("cache").absolute()))
    application, logics = slicer.vtkSlicerApplicationLogic(), {}
    application.SetMRMLScene(scene)
    for name, kind in (("Colors", "Color"), ("Sequences", "Sequences"), ("Volumes", "Volumes")):
        logic = logics[name] = getattr(slicer, f"vtkSlicer{kind}Logic")()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
    scan, systole = (
        logics["Volumes"].AddArchetypeVolume(str(Path(f"{name}.nrrd").absolute()), name, 0)
        for name in ("diastole", "systole")
    )
    loader = Loader(Path("shape"), Path("shape"), Origin("phantom heart", scan, drawn=True))
    built = Job(engine, lambda job: loader.load(scene)).wait()
    assert scene.WriteToMRB(str(Path("scene.mrb").absolute()))
    tracked = MedTetSlicerLogic(scene, engine).track(TrackInputs(built.heart, systole))
    lv_ml = slicer.util.arrayFromTableColumn(tracked.measures, "lv_ml")
    values = {"cells": built.model.GetMesh().GetNumberOfCells(), "lv_ml": lv_ml.tolist()}
    Path("scene.json").write_text(json.dumps(values))


def write_all(slicer_python):
    import SimpleITK as sitk

    from organmotion.heart import shape_network
    from organmotion.io.meshes import read_tet_mesh

    shape_network.CELL_MM = 8.0
    write_recording(write_scans())
    write_models()
    run("heart shape diastole.nrrd --out shape")
    run("heart cine cine.nrrd --out cine")
    run("heart track shape systole.nrrd --out from_shape")
    run("heart track cine systole.nrrd --slices 5 --out from_cine")
    run("heart track shape systole.nrrd --model motion --out by_model")
    run("live shape --play feed.igtl --out played")
    learned = "--method two-step --model cascade --no-intensities"
    run(f"register fixed.nrrd moving.nrrd {learned} --out r")
    subprocess.check_call([slicer_python, Path(__file__).resolve(), "scene", sys.executable])
    values = {name: volumes(name) for name in ("from_shape", "from_cine", "played")}
    values["by_model"] = read_tet_mesh(Path("by_model/frames/000.vtu")).points[::50].tolist()
    transform = sitk.ReadTransform("r/transform.h5")
    values["by_cascade"] = [transform.TransformPoint(point) for point in 20.0 * np.eye(3)]
    values["scene"] = json.loads(Path("scene.json").read_text())
    Path("values.json").write_text(json.dumps(values))

    def kept(entry):
        folder, _, name = entry.name.partition("/")
        if folder in ("shape", "cine") and name and name not in HEART_FILES:
            return None
        return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for name in [*KEPT.split(), "values.json"]:
            archive.add(name, filter=kept)


if __name__ == "__main__":
    if sys.argv[1] == "scene":
        write_scene(sys.argv[2])
    else:
        with TemporaryDirectory() as folder, chdir(folder):
            write_all(sys.argv[1])
