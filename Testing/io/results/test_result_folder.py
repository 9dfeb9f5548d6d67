import json
import os
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pytest

from organmotion.errors import InputError
from organmotion.io.results.result_folder import result_file, result_folder


def write(out, files, job="job"):
    with result_folder(out, job) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)


def contents(out):
    return {path.name: path.read_text() for path in out.iterdir() if path.name[0] != "."}


def test_a_failed_job_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), result_folder(tmp_path / "a" / "b", "job") as folder:
        (folder / "half").write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())


def test_a_second_run_replaces_the_first_and_keeps_the_users_files(tmp_path):
    write(tmp_path, {"result": "old", "stale": "old"})
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, {"result": "new"})
    assert contents(tmp_path) == {"result": "new", "notes": "mine"}


@pytest.mark.parametrize("earlier", [{}, {"result": "old"}])
def test_a_file_that_the_user_made_or_edited_is_never_replaced(tmp_path, earlier):
    write(tmp_path, earlier)
    (tmp_path / "result").write_text("mine")
    with pytest.raises(InputError, match="not ours"):
        write(tmp_path, {"other": "new", "result": "new"})
    assert contents(tmp_path) == {"result": "mine"}


def test_another_jobs_result_is_never_replaced(tmp_path):
    write(tmp_path, {"result": "heart"}, "heart shape")
    with pytest.raises(InputError, match="heart shape"):
        write(tmp_path, {"result": "frames"}, "heart track")
    assert contents(tmp_path) == {"result": "heart"}


def test_a_single_file_is_replaced_only_on_request(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"), result_file(tmp_path / "a", False):
        pass
    with result_file(tmp_path / "a", True) as path:
        path.write_text("new")
    assert contents(tmp_path) == {"a": "new"}


def test_an_input_is_never_replaced(tmp_path):
    write(tmp_path, {"result": "old"})
    with (
        pytest.raises(InputError, match="is an input"),
        result_folder(tmp_path, "job", [tmp_path / "result"]),
    ):
        pass
    assert contents(tmp_path) == {"result": "old"}


@pytest.mark.parametrize("moves", range(1, 6))
def test_a_kill_while_files_move_in_blocks_no_later_run(tmp_path, monkeypatch, moves):
    write(tmp_path, {"a": "old", "b": "old"})
    replace, left = Path.replace, iter(range(moves))

    def dying(self, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        write(tmp_path, {"a": "new", "b": "new", "c": "new"})
    assert {"a", "b"} <= contents(tmp_path).keys()
    write(tmp_path, {"a": "newer", "b": "newer"})
    assert contents(tmp_path) == {"a": "newer", "b": "newer"}


def test_runs_at_once_leave_one_whole_result(tmp_path):
    results = [dict.fromkeys("abcdef", str(number)) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, [tmp_path] * 8, results))
    assert contents(tmp_path) in results


def run_on(inputs, out, text="new", **options):
    with result_folder(out, "job", inputs, **options) as folder:
        (folder / "result").write_text(text)


def scan(folder, kind, voxels):
    """One patient's input. Its names and headers are the same for every patient."""
    folder.mkdir()
    if kind == "array":
        return np.frombuffer(voxels, np.uint8)
    (folder / "a.raw").write_bytes(voxels)
    (folder / "a.mhd").write_text("NDims = 3\r\nElementDataFile = a.raw\r\n")
    (folder / "a.nhdr").write_text("NRRD0004\ndata file: a.raw\n")
    return {"folder": folder, "series": Path(f"{folder}#2")}.get(kind, folder / kind)


@pytest.mark.parametrize("kind", ["a.raw", "a.mhd", "a.nhdr", "folder", "series", "array"])
def test_only_the_same_inputs_replace_a_result_unasked(tmp_path, kind):
    out = tmp_path / "out"
    run_on([scan(tmp_path / "Smith", kind, b"1"), None, "a setting"], out, "first")
    run_on([scan(tmp_path / "copy", kind, b"1"), None, "another"], out, "again")
    other = scan(tmp_path / "Jones", kind, b"2")
    with pytest.raises(InputError, match=r"other inputs.*--overwrite"):
        result_folder(out, "job", [other]).__enter__()
    assert contents(out) == {"result": "again"}
    assert "Smith" not in (out / ".organmotion.json").read_text()
    run_on([other], out, "other", overwrite=True)
    assert contents(out) == {"result": "other"}


def test_another_series_of_a_folder_is_another_input(tmp_path):
    run_on([scan(tmp_path / "a", "series", b"1")], tmp_path / "out")
    with pytest.raises(InputError, match="other inputs"):
        run_on([tmp_path / "a#1"], tmp_path / "out")


def test_large_inputs_are_told_apart_by_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("organmotion.io.results.digests._MOST_BYTES", 2**17)
    run_on([scan(tmp_path / "a", "a.raw", bytes(2**20))], tmp_path / "out")
    other = scan(tmp_path / "b", "a.raw", bytes(2**19) + b"1" * 2**17 + bytes(3 * 2**17))
    with pytest.raises(InputError, match="other inputs"):
        run_on([other], tmp_path / "out")


@pytest.mark.parametrize("out", ["scan", "scan/out"])
def test_results_inside_an_input_folder_do_not_change_it(tmp_path, out):
    folder = scan(tmp_path / "scan", "folder", b"1")
    run_on([folder], tmp_path / out, "first")
    run_on([folder], folder / "other")
    run_on([folder], tmp_path / out, "again")
    assert (tmp_path / out / "result").read_text() == "again"


def test_checkpoints_inside_a_data_folder_do_not_change_it(tmp_path):
    folder = scan(tmp_path / "data", "folder", b"1")
    (folder / "model").mkdir()
    (folder / "model" / "checkpoint").write_text("of a killed run")
    run_on([folder], folder / "model", "first")
    run_on([folder], folder / "model", "again")
    assert (folder / "model" / "result").read_text() == "again"


def test_a_result_stands_for_its_inputs_in_the_next_job(tmp_path):
    heart, first = tmp_path / "heart", scan(tmp_path / "a", "a.raw", b"1")
    for seconds in "12":
        run_on([first], heart, seconds)
        run_on([heart], tmp_path / "tracked")
    run_on([scan(tmp_path / "b", "a.raw", b"2")], heart, overwrite=True)
    with pytest.raises(InputError, match="other inputs"):
        run_on([heart], tmp_path / "tracked")


def test_of_two_patients_at_once_the_later_is_refused(tmp_path):
    first, second = (scan(tmp_path / name, "a.raw", name.encode()) for name in "ab")
    out = tmp_path / "out"
    with pytest.raises(InputError, match="--overwrite"), result_folder(out, "job", [first]) as slow:
        (slow / "result").write_text("slow")
        run_on([second], out, "quick")
    assert contents(out) == {"result": "quick"}


def test_a_result_whose_inputs_were_not_recorded_needs_overwrite(tmp_path):
    out, given = tmp_path / "out", [scan(tmp_path / "a", "a.raw", b"1")]
    out.mkdir()
    (out / "result").write_text("old")
    record = {"job": "job", "files": {"result": zlib.crc32(b"old")}}
    (out / ".organmotion.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"not recorded.*--overwrite"):
        run_on(given, out)
    run_on(given, out, overwrite=True)
    assert contents(out) == {"result": "new"}


def test_a_rerun_removes_a_killed_runs_folder_and_no_living_ones(tmp_path):
    out = tmp_path / "a" / "out"
    code = (
        "import sys, pathlib; from organmotion.io.results.result_folder import result_folder\n"
        "with result_folder(pathlib.Path(sys.argv[1]), 'job'): print(flush=True); input()"
    )
    with Popen([sys.executable, "-c", code, out], stdin=PIPE, stdout=PIPE) as run:
        run.stdout.readline()
        write(out, {"result": "beside it"})
        assert len(list(tmp_path.glob(".organmotion-*"))) == 1
        run.kill()
    write(out, {"result": "again"})
    assert not list(tmp_path.rglob(".organmotion-*"))


def test_a_folder_without_a_lock_goes_only_when_it_is_old(tmp_path):
    old, mine = tmp_path / ".organmotion-abcd1234", tmp_path / ".organmotion-notes"
    for folder in (old, mine):
        folder.mkdir()
        os.utime(folder, (0, 0))
    with result_folder(tmp_path / "slicer", "job", lock=False) as living:
        write(tmp_path / "out", {"result": "new"})
        assert living.exists() and mine.exists() and not old.exists()
