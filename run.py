"""Set up a private environment, and run the demo or the tests in it.

python run.py demo [options of `organmotion demo`]
python run.py test [options of pytest]
python run.py lint
python run.py wheel
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent
INTEL_MAC = (platform.system(), platform.machine()) == ("Darwin", "x86_64")
TESTED_TORCH = "torch==2.2.2" if INTEL_MAC else "torch==2.13.0"
# What Slicer 5.12 ships, and nothing more: the modules must get by on it.
SLICER_LIKE = [
    "slicer-core==5.12.4.0",
    "numpy==2.4.6",
    "scipy==1.17.1",
    "SimpleITK==2.5.5",
    "pydicom==3.0.2",
    "pytest",
    "pytest-xdist>=3.8",
]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
SLICER_TESTS = "Testing/slicer_bridge"


def call(*words: object, cwd: Path | None = ROOT, **variables: str) -> None:
    status = subprocess.call([*map(str, words)], cwd=cwd, env=os.environ | variables)
    if status:
        sys.exit(status)


def environment(name: str, base: str, *requirements: str) -> Path:
    """The interpreter of a virtual environment that has `requirements`."""
    python = ROOT / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        call(base, "-m", "venv", ROOT / name)
    call(python, "-m", "pip", "install", "--quiet", *requirements)
    return python


def engine(extras: str = "") -> Path:
    return environment(".venv", sys.executable, TESTED_TORCH, "--editable", f".{extras}")


def python_312() -> str | None:
    """slicer-core needs Slicer's own version of Python."""
    for launcher in ([sys.executable], ["python3.12"], ["py", "-3.12"]):
        if shutil.which(launcher[0]):
            question = "import sys; sys.version_info[:2] == (3, 12) and print(sys.executable)"
            variables = os.environ | {"PYENV_VERSION": "3.12"}
            answer = subprocess.run(
                [*launcher, "-c", question], capture_output=True, text=True, env=variables
            )
            if answer.stdout.strip():
                return answer.stdout.strip()
    return None


def test(options: list[str]) -> None:
    python, slicers = engine("[test]"), python_312()
    side_by_side = [] if options else ["--numprocesses=2", "--dist=worksteal"]
    call(python, "-m", "pytest", "--ignore", SLICER_TESTS, *side_by_side, *options, **ONE_THREAD)
    if slicers is None:
        print("The tests on Slicer's scene were skipped: they need Python 3.12.")
        sys.exit("ORGANMOTION_NO_SKIPS" in os.environ)
    if not options:
        scene = environment(".venv-slicer", slicers, *SLICER_LIKE)
        variables = ONE_THREAD | {"ORGANMOTION_ENGINE_PYTHON": str(python)}
        # The views outlive a test, so each process keeps the files in their order.
        in_order = ["--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"]
        call(scene, "-m", "pytest", SLICER_TESTS, *in_order, cwd=ROOT, **variables)


def lint() -> None:
    tools = engine("[lint]").parent
    for tool, *options in (
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["lint-imports"],
    ):
        call(tools / tool, *options)


def wheel() -> None:
    """Build one, and run it from a new environment, away from this folder."""
    with TemporaryDirectory() as name:
        away = Path(name)
        call(engine(), "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", away, ".")
        (file,) = away.glob("*.whl")
        python = environment(
            str(away / "new"), sys.executable, "--no-compile", TESTED_TORCH, str(file)
        )
        call(python.with_name("organmotion"), "demo", cwd=away)
        recipe = (
            "from organmotion.training.engine.recipe import Recipe; Recipe.of('shape', 'smoke')"
        )
        call(python, "-c", recipe, cwd=away)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("OrganMotion needs Python 3.11 or later.")
    match sys.argv[1:]:
        case ["demo", *options]:
            call(engine(), "-m", "organmotion", "demo", *options, cwd=None)
        case ["test", *options]:
            test(options)
        case ["lint"]:
            lint()
        case ["wheel"]:
            wheel()
        case _:
            sys.exit(__doc__)
