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
