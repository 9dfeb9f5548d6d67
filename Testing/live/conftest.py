import pytest

from organmotion.heart.folder import write_heart
from organmotion.heart.shape import build_heart
from organmotion.heart.tracker import Tracker


@pytest.fixture(scope="package")
def tracker(beating, networks):
    return Tracker(build_heart(beating.frame(0)[0], networks), networks, live=True)


@pytest.fixture(scope="package")
def heart_folder(tracker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("heart")
    write_heart(folder, tracker.heart)
    return folder
