import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from helpers import command, eventually, saved, succeeds, table, two_abdomens
from organmotion.cohort.cases import list_cases
from organmotion.cohort.summary import write_summary
from organmotion.errors import InputError
from organmotion.phantoms.heart import HeartPhantom


def summary(out):
    return {row["case"]: row for row in table(out / "summary.csv")}


def statuses(out):
    return [row["status"] for row in summary(out).values()]


def test_a_bad_case_stops_nothing_and_a_rerun_does_only_what_changed(sample, tmp_path):
    data, out = shutil.copytree(sample / "patients", tmp_path / "data"), tmp_path / "out"
    broken = data / "patient002" / "patient002_frame02.nii.gz"
    whole = broken.read_bytes()
    broken.write_bytes(whole[:9999])
    assert command("batch", "track", data, "--out", out).returncode == 3
    assert statuses(out) == ["done", "failed", "done", "done", "done"]
    page = (out / "report.html").read_text()
    assert page.index("patient002") < page.index("truncated") < page.index("patient001")
    true = HeartPhantom(2).volumes_ml(1)[3]
    assert float(summary(out)["patient001"]["tracked_lv_ml"]) == pytest.approx(true, rel=0.12)

    broken.write_bytes(whole)
    shutil.copy(
        data / "patient003" / "patient003_frame01.nii.gz",
        data / "patient003" / "patient003_frame02.nii.gz",
    )
    (out / "patient004" / "tracked" / "measures.csv").unlink()
    (data / "patient005" / "patient005_frame01.nii.gz").touch()
    succeeds("batch", "track", data, out=out)
    assert statuses(out) == ["unchanged", "done", "done", "done", "unchanged"]
    assert succeeds("batch", "track", data, "--slices", "5", out=out)["unchanged"] == 0


@pytest.fixture
def pairs(tmp_path):
    for name, image in zip("ab", two_abdomens(), strict=True):
        saved(tmp_path / f"{name}.nrrd", image)
    names = ["=1+1", "../<b>up", *"cdef"]
    (tmp_path / "pairs.csv").write_text(
        "case,fixed,moving\n" + "".join(f"{n},a.nrrd,b.nrrd\n" for n in names)
    )
    return tmp_path / "pairs.csv"


def run_and_kill_a_worker(pairs, out, victims, *options):
    words = [
        sys.executable,
        "-m",
        "organmotion",
        "batch",
        "register",
        pairs,
        "--out",
        out,
        "--also=dice",
        *options,
    ]
    with subprocess.Popen(words) as batch:
        eventually(lambda: list(out.glob("*/transform.h5")))
        victims(psutil.Process(batch.pid))[0].kill()
    assert (batch.returncode, len(statuses(out))) == (0, 6)
    assert min(float(row["dice"]) for row in summary(out).values()) > 0.9


def test_a_killed_worker_loses_nothing_and_names_stay_text(pairs, tmp_path):
    def workers(batch):
        return [child for child in batch.children() if "spawn_main" in " ".join(child.cmdline())]

    run_and_kill_a_worker(pairs, tmp_path / "out", workers, "--workers", "2")
    assert list(summary(tmp_path / "out"))[:2] == ["'=1+1", "b_up"]


def test_a_dask_cluster_outlives_one_of_its_two_workers(pairs, tmp_path):
    dask, address_file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    quiet = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:

        def start(*words):
            process = stack.enter_context(subprocess.Popen([*dask, *words, *quiet], cwd="/"))
            stack.callback(process.kill)
            return psutil.Process(process.pid)

        start("scheduler", "--port", "0", "--scheduler-file", address_file)
        address = json.loads(
            eventually(lambda: address_file.exists() and address_file.read_text())
        )["address"]
        options = "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path / "dask"
        workers = [start("worker", address, *options) for _ in range(2)]
        run_and_kill_a_worker(
            pairs, tmp_path / "out", lambda batch: workers, "--scheduler", address
        )


def test_cases_that_would_share_a_folder_are_refused(tmp_path):
    (tmp_path / "list.csv").write_text("case,image\nA,1.nii\na,2.nii")
    with pytest.raises(InputError, match="several cases are named a"):
        list_cases("shape", tmp_path / "list.csv", tmp_path / "out")


def test_an_outlier_comes_before_the_usual_cases(tmp_path):
    rows = {f"case{n}": {"status": "done", "doubts": [], "lv_ml": 150.0 + 5 * n} for n in range(12)}
    rows["case7"]["lv_ml"] = 15.0
    assert write_summary(tmp_path, tmp_path, rows)["doubtful"] == 1
    page = (tmp_path / "report.html").read_text()
    assert page.index("case7") < page.index("far from the cohort") < page.index("case0")


def test_a_note_over_several_lines_is_no_case(tmp_path):
    (tmp_path / "list.csv").write_text('image;notes\nscans\\1.nii;"first\nsecond"\n2.nii;')
    cases = list_cases("shape", tmp_path / "list.csv", tmp_path / "out")
    assert [case.files["image"] for case in cases] == [
        tmp_path / "scans" / "1.nii",
        tmp_path / "2.nii",
    ]
