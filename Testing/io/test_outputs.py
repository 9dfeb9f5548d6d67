from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from organmotion.errors import InputError
from organmotion.io.outputs import result_file, result_folder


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
