import re
import shlex
import shutil
import socket
import subprocess
import sys

import pytest

from manual import PAGES, ROOT, examples


def pages_with(language):
    return [pytest.param(page, id=page.stem) for page in PAGES if examples(page, language)]


@pytest.fixture
def in_the_sample(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "sample"))


@pytest.mark.parametrize("page", pages_with("sh"))
def test_the_commands_run(page, in_the_sample):
    with socket.create_server(("127.0.0.1", 0)) as free:
        lines = "".join(examples(page, "sh")).replace("18944", str(free.getsockname()[1]))
    started = []
    try:
        for line in lines.splitlines():
            started.append(subprocess.Popen([sys.executable, "-m", *shlex.split(line.rstrip("&"))]))
            assert line.endswith("&") or started[-1].wait() == 0, line
        assert [process.wait(20) for process in started] == [0] * len(started)
    finally:
        for process in started:
            process.kill()


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_programs_run(page, in_the_sample, capsys):
    for program in examples(page, "python"):
        exec(program, {})
        assert float(capsys.readouterr().out.split()[0]) > 0


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *PAGES]:
        for target, anchor in re.findall(
            r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            file = page.parent / target if target else page
            assert file.exists(), (page.name, target)
            if anchor:
                heads = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.M)
                assert anchor in [head.replace(" ", "-") for head in heads], (page.name, anchor)


def test_troubleshooting_quotes_real_messages():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "organmotion").rglob("*.py"))
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.M)
    assert [quote for quote in re.findall("`(.*?)`", "".join(rows)) if quote not in source] == []
