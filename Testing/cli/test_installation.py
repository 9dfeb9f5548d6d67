from helpers import command, saved, succeeds, two_abdomens
from organmotion.doctor import known_clashes


def test_the_doctor_finds_this_installation_well():
    done = command("doctor")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "All is well.")
    assert all(word in done.stdout for word in ("torch 2.", "Model live", "GPU:"))


def test_the_doctor_explains_known_clashes():
    (clash,) = known_clashes({"numpy": "2.4.6", "torch": "2.2.2", "numba": "0.62.1"}, False)
    assert "torch 2.2.2 was built for numpy 1" in clash
    assert not list(known_clashes({"numpy": "1.26.4", "torch": "2.2.2", "monai": None}, False))


def test_a_job_runs_with_nowhere_to_keep_its_kernels(tmp_path, monkeypatch):
    (home := tmp_path / "home").write_text("a file, so nothing can be made below it")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserWideCacheLocator")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    maps = [saved(tmp_path / f"{n}.nrrd", image) for n, image in enumerate(two_abdomens())]
    assert succeeds("register", *maps, out=tmp_path / "out")["verdict"] == "passed"
