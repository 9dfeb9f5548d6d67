import pytest

from helpers import saved, succeeds
from organmotion.api.organ import load_organ
from organmotion.io.images import write_cine
from organmotion.phantoms.breathing import BreathingPhantom


@pytest.fixture(scope="package")
def patient():
    return BreathingPhantom(2)


@pytest.fixture(scope="package")
def scan(patient):
    return patient.scan(phases=4, voxel_mm=3.5)


@pytest.fixture(scope="package")
def folder(scan, tmp_path_factory):
    """An organ folder, with its inputs beside it."""
    home = tmp_path_factory.mktemp("organ")
    write_cine(home / "4dct.nrrd", scan[0])
    labels = saved(home / "labels.nrrd", scan[1])
    succeeds("organ", "build", home / "4dct.nrrd", "--segmentation", labels, out=home / "organ")
    return home / "organ"


@pytest.fixture(scope="package")
def organ(folder):
    return load_organ(folder)


@pytest.fixture(scope="package")
def feed(patient):
    return patient.feed(patient.plane(), frames=12)
