import re
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]
MODULES = ["MedTetSlicer", "FastForwardRegistration"]


def files_in(folder):
    return {p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts}


@pytest.mark.parametrize("module", MODULES)
def test_cmake_lists_every_file_of_a_module(module):
    folder = ROOT / module
    listed = re.findall(r"\S+\.\w+", (folder / "CMakeLists.txt").read_text())
    assert {folder / name for name in listed} == files_in(folder) - {folder / "CMakeLists.txt"}


def test_cmake_installs_every_file_of_the_engine():
    suffixes = re.findall(r"organmotion/\*(\.\w+)", (ROOT / "CMakeLists.txt").read_text())
    assert {path.suffix for path in files_in(ROOT / "organmotion")} <= set(suffixes)


def test_slicer_installs_what_the_engine_depends_on_and_keeps_its_own():
    import numpy

    from organmotion.slicer_bridge import requirements as ours

    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    installed = {*ours.WITHOUT_TORCH, *ours.AFTER_TORCH, f"torch{ours.TORCH_VERSION}"}
    left = {each for each in needed if ";" not in each} ^ installed
    # The modules never train, and never pass a PLY file.
    assert {re.match(r"\w+", each)[0] for each in left} == {
        *ours.SHIPPED,
        "tensorboardX",
        "trimesh",
    }
    assert f"numpy=={numpy.__version__}\n" in ours.shipped_versions()


def test_the_workers_own_packages_come_first(engine, tmp_path, monkeypatch):
    from organmotion.slicer_bridge import job, worker

    (tmp_path / "typer.py").write_text("raise ImportError('from the own folder')")
    monkeypatch.setattr(worker, "own_folder", lambda: tmp_path)
    monkeypatch.setattr(worker, "_idle", {})
    with pytest.raises(worker.EngineError, match="from the own folder"):
        job.Job(engine, lambda each: each.command("--version")).wait()


@pytest.mark.parametrize("module", MODULES)
def test_each_form_has_the_widgets_that_its_code_names(scene, module, tmp_path):
    from FastForwardRegistrationLib.presenter import RegistrationPresenter
    from MedTetSlicerLib.presenter import MedTetPresenter

    form = (
        MedTetPresenter(scene, tmp_path)
        if module == "MedTetSlicer"
        else RegistrationPresenter(scene)
    )
    widgets = ElementTree.parse(ROOT / module / "Resources" / "UI" / f"{module}.ui").iter("widget")
    kinds = {widget.get("name"): widget.get("class") for widget in widgets}
    shared = (ROOT / "organmotion" / "slicer_bridge" / "form.py").read_text()
    code = shared + (ROOT / module / f"{module}Lib" / "widget.py").read_text()
    named = {*re.findall(r"\bui\.(\w+)", code), *re.findall(r'on_click\("(\w+)"', code)}
    named |= {action + part for action in form.actions for part in ("Button", "Reason")}
    assert named <= kinds.keys()
    assert all(f'"{kinds[field]}": (' in shared for field in form.settings.defaults)
    assert {name for name, kind in kinds.items() if kind == "QComboBox"} == form.choices().keys()


def test_loading_a_module_imports_nothing_heavy():
    program = """
import sys
from unittest.mock import MagicMock
for name in ("qt", "vtk", "slicer", "slicer.i18n", "slicer.ScriptedLoadableModule"):
    sys.modules[name] = MagicMock(ScriptedLoadableModuleWidget=object)
sys.path += ["MedTetSlicer", "FastForwardRegistration"]
import MedTetSlicerLib.widget, FastForwardRegistrationLib.widget
import organmotion.slicer_bridge.samples, organmotion.slicer_bridge.scene.layouts
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert not {"numpy", "scipy", "SimpleITK", "torch", "numba"} & set(loaded)
