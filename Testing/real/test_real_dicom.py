import tarfile

import pytest

from organmotion.io.images import read_cine, read_study


def test_a_study_gives_its_short_axis_stack_and_accounts_for_the_rest(data, tmp_path):
    with tarfile.open(data / "cardiac" / "bivme" / "patient1_dicom.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    cine = read_cine(tmp_path)
    assert cine.array.shape == (25, 6, 208, 256)
    assert cine.grid.spacing[2] == pytest.approx(17.7, abs=0.01)
    (note,) = cine.notes
    assert note.startswith("Left out 125 images of series 14001, 16001, 17001, 19001, 22001: views")
    study = read_study(tmp_path)
    assert (study.notes, [len(view.cine) for view in study.views]) == ((), [25] * 5)
