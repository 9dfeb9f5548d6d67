import subprocess

import pytest

from manual import ROOT, examples
from organmotion.slicer_bridge import worker


def test_the_manuals_script_runs(slicer, scene, engine, tmp_path, monkeypatch):
    subprocess.run([engine, "-m", "organmotion", "sample", "--out", tmp_path / "s"], check=True)
    monkeypatch.chdir(tmp_path / "s")
    monkeypatch.setattr(worker, "interpreter", lambda: engine)
    (script,), names = examples(ROOT / "docs" / "slicer.md", "py"), {"slicer": slicer}
    exec(script, names)
    assert names["built"].report["lv_ef_percent"] == pytest.approx(52, abs=4)
    assert names["tracked"].measures.GetNumberOfRows() == 20
    assert names["moving"].GetParentTransformNode() is names["aligned"].transform
