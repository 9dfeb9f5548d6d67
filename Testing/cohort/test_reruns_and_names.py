"""What a rerun may replace, and what may name a result."""

import json
import subprocess
import sys

import psutil
import pydicom
import pytest

from helpers import eventually, saved, table, two_abdomens
from organmotion.cli.app import main
from organmotion.cohort import batch
from organmotion.cohort.cases import list_cases
from organmotion.cohort.summary import write_summary
from organmotion.cohort.work import run_case
from organmotion.geometry.image import Image


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and gives its exit status and its messages."""
    monkeypatch.setattr(
        batch, "run_here", lambda cases, orders, _: ((c, run_case(c, orders)) for c in cases)
    )

    def run(*words):
        with pytest.raises(SystemExit) as done:
            main([*map(str, words), "--out", str(tmp_path / "out")])
        return done.value.code or 0, capsys.readouterr().err

    return run


def manifest(folder, text):
    (folder / "list.csv").write_text(text)
    return folder / "list.csv"


@pytest.fixture
def scans(tmp_path, beating):
    for name, phase in (("a", 0), ("b", 0.5), ("c", 1)):
        saved(tmp_path / f"{name}.nrrd", beating.frame(phase)[0])
    return tmp_path


@pytest.mark.parametrize("column", ["Name", "ID", "Patient", "Patient ID", "Patient name"])
def test_only_a_case_column_names_results(tmp_path, column):
    listed = manifest(tmp_path, f"{column},image\nDOE,DOE.nii\nROE,ROE/1.nii\n")
    assert [case.name for case in list_cases("shape", listed, tmp_path)] == ["row001", "row002"]
    listed = manifest(tmp_path, f"{column},Case,image\nDOE,earlier,DOE.nii\nROE,,ROE.nii\n")
    assert [case.name for case in list_cases("shape", listed, tmp_path)] == ["earlier_", "row002"]


@pytest.mark.parametrize("job", ["cine", "register"])
def test_a_folder_that_is_named_after_its_headers_names_no_result(tmp_path, job):
    for name in ("1.2.840.99", "Doherty_Li", "Li", "MRN-4711 cine", "clinic07"):
        header = pydicom.Dataset()
        header.PatientName, header.PatientID = "DOHERTY^LI", "4711"
        header.StudyInstanceUID = "1.2.840.99"
        (tmp_path / name / "series").mkdir(parents=True)
        header.save_as(tmp_path / name / "series" / "1", implicit_vr=True, little_endian=True)
    cases = list_cases(job, tmp_path, tmp_path / "out")
    assert [case.name for case in cases] == [*(f"entry00{n}" for n in "1234"), "clinic07"]
    assert not any("Doherty" in case.fault for case in cases)


def test_no_path_reaches_a_result(run, scans):
    (scans / "DOE").mkdir()
    (scans / "a.nrrd").rename(scans / "DOE.nrrd")
    (scans / "DOE cut.nrrd").write_bytes((scans / "b.nrrd").read_bytes()[:999])
    files = "DOE.nrrd", "DOE cut.nrrd", "DOE missing.nrrd", "DOE", "DOE#2"
    listed = manifest(scans, "Name,image\n" + "".join(f"DOE,{file}\n" for file in files))
    assert run("batch", "shape", listed)[0] == 3
    rows = table(scans / "out" / "summary.csv")
    assert [row["status"] for row in rows] == ["done", *["failed"] * 4]
    assert rows[2]["doubts"] == "image: no such file."
    for path in (scans / "out").rglob("*"):
        assert "DOE" not in path.name
        if path.suffix in (".csv", ".json", ".html"):
            assert not any(word in path.read_text() for word in ("DOE.", "DOE ", str(scans)))


def test_another_patient_replaces_no_cases_result(run, scans):
    out = scans / "out"

    def volume(folder):
        return json.loads((out / folder / "report.json").read_text())["lv_ml"]

    assert run("batch", "shape", manifest(scans, "case,image\nx,a.nrrd\ny,b.nrrd"))[0] == 0
    first, summary = (volume("x"), volume("y")), (out / "summary.csv").read_text()
    for name in "xz":
        status, words = run("batch", "shape", manifest(scans, f"case,image\n{name},c.nrrd"))
        assert (status, "--overwrite" in words) == (2, True)
    assert (volume("x"), (out / "summary.csv").read_text()) == (first[0], summary)

    assert run("batch", "shape", manifest(scans, "case,image\nx,a.nrrd\ny,c.nrrd"))[0] == 0
    same, changed = table(out / "summary.csv")
    assert (same["status"], changed["status"]) == ("unchanged", "done")
    assert ("earlier/1/y" in changed["doubts"], volume("earlier/1/y")) == (True, first[1])
    assert volume("y") < first[1]

    assert run("batch", "shape", manifest(scans, "case,image\nx,b.nrrd"), "--overwrite")[0] == 0
    assert (volume("earlier/1/x"), volume("x")) == pytest.approx(first)


def test_changed_pixels_beside_an_unchanged_header_are_run_again(run, tmp_path, beating):
    listed = manifest(tmp_path, "case,image\nx,x.mhd")
    for phase, options in ((0, []), (1, ["--overwrite"])):
        saved(tmp_path / "x.mhd", beating.frame(phase)[0])
        assert run("batch", "shape", listed, *options)[0] == 0
    assert table(tmp_path / "out" / "summary.csv")[0]["status"] == "done"


def test_a_failed_verdict_counts_as_failed_and_its_numbers_stay_blank(tmp_path):
    passed = {"status": "done", "verdict": "passed"}
    rows = {f"case{n}": {**passed, "doubts": [], "lv_ml": 150.0 + n} for n in range(12)}
    rows["case7"] = {"status": "unchanged", "verdict": "failed", "doubts": ["why"], "lv_ml": None}
    counts = write_summary(tmp_path, tmp_path, rows)
    assert (counts["failed"], counts["doubtful"]) == (1, 0)
    assert table(tmp_path / "summary.csv")[7]["lv_ml"] == ""
    page = (tmp_path / "report.html").read_text()
    assert page.index("case7") < page.index("why") < page.index("case0")


def test_the_rerun_of_a_killed_batch_leaves_no_hidden_folder(run, scans):
    listed, out = manifest(scans, "case,image\nx,a.nrrd"), scans / "out"
    words = [sys.executable, "-m", "organmotion", "batch", "shape", listed, "--out", out]
    with subprocess.Popen(words) as killed:
        eventually(lambda: len(list(scans.rglob(".organmotion-*/result"))) == 2)
        workers = psutil.Process(killed.pid).children()
        killed.kill()
    eventually(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))
    assert run("batch", "shape", listed)[0] == 0
    assert not list(scans.rglob(".organmotion-*"))


@pytest.mark.parametrize("job", ["train", "evaluate"])
def test_other_data_under_the_same_manifest_replaces_nothing(run, tmp_path, monkeypatch, job):
    from organmotion.training import train_registration
    from organmotion.training.engine import trainer
    from organmotion.training.evaluation import evaluate, registration_scores

    def train(data, method, settings, progress):
        with trainer.training(settings, "train registration", progress) as started:
            (started.folder / "model.json").write_text("{}")

    trial = evaluate.Trial(["x"], lambda *_: evaluate.Scored({"dice": 1.0}), None)
    monkeypatch.setattr(train_registration, "train_registration", train)
    monkeypatch.setattr(registration_scores, "landmark_trial", lambda *_: trial)
    first, second = two_abdomens()
    saved(tmp_path / "a.nrrd", first), saved(tmp_path / "b.nrrd", second)
    (tmp_path / "a.csv").write_text("label,l,p,s\nP,0,0,0\n")
    columns = "fixed,moving,fixed_landmarks,moving_landmarks,split"
    words = job, "registration", manifest(tmp_path, f"{columns}\na.nrrd,b.nrrd,a.csv,a.csv,test")
    assert [run(*words, "--method", method)[0] for method in ("multistep", "two-step")] == [0, 0]
    saved(tmp_path / "b.nrrd", Image(second.array[::-1], second.grid))
    status, message = run(*words)
    assert (status, "other inputs" in message) == (2, True)
    assert run(*words, "--overwrite")[0] == 0
