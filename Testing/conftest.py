import os
from pathlib import Path

import pytest

from organmotion.phantoms.heart import HeartPhantom
from organmotion.phantoms.lungs import lung_phantom


@pytest.fixture(scope="session")
def lungs():
    return lung_phantom(2, voxel_mm=2.2)


@pytest.fixture(scope="session")
def beating():
    return HeartPhantom(2)


@pytest.fixture(scope="session")
def networks():
    from organmotion.heart.networks.loader import Networks

    return Networks()


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    from organmotion.progress import Progress
    from organmotion.samples import write_samples

    folder = tmp_path_factory.mktemp("sample")
    write_samples(folder, Progress())
    return folder


@pytest.fixture(scope="session")
def data():
    if "ORGANMOTION_DATA" not in os.environ:
        pytest.skip("ORGANMOTION_DATA is not set")
    return Path(os.environ["ORGANMOTION_DATA"]).resolve()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With ORGANMOTION_NO_SKIPS set, only a test that needs a GPU may skip."""
    report = yield
    if report.skipped and os.environ.get("ORGANMOTION_NO_SKIPS") and "cuda" not in item.keywords:
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report
