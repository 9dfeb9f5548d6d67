import numpy as np
import pydicom
import pytest
from pydicom.uid import MRImageStorage, generate_uid

from organmotion.errors import InputError
from organmotion.io.images import read_cine

SLICES, FRAMES = 4, 3
ACROSS, DOWN = np.array([0.6, 0.8, 0]), np.array([0, 0, -1.0])
NORMAL = np.cross(ACROSS, DOWN)


def write_slice(path, z, t, across=ACROSS, down=DOWN):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.full((6, 5), 10 * z + t, np.uint16), "MONOCHROME2", 16)
    dataset.SOPClassUID, dataset.SOPInstanceUID = MRImageStorage, generate_uid()
    dataset.SeriesInstanceUID, dataset.PatientName = f"1.2.{z}", "Secret^Name"
    dataset.ImageOrientationPatient = [*across, *down]
    dataset.ImagePositionPatient = np.round(np.array([5, 6, 7]) + 8 * z * NORMAL, 4).tolist()
    dataset.PixelSpacing, dataset.TriggerTime = [1.5, 1.25], 40 * t + z
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


@pytest.fixture
def folder(tmp_path):
    for z in range(SLICES):
        for t in range(FRAMES):
            write_slice(tmp_path / f"series{(3 * z) % SLICES}" / str(9 - t), z, t)
    return tmp_path


def test_a_messy_folder_is_sorted_by_place_and_time(folder):
    (folder / "notes.txt").write_text("not DICOM")
    (folder / "copy").write_bytes((folder / "series0" / "9").read_bytes())
    write_slice(folder / "long axis" / "1", 0, 0, (1, 0, 0), (0, 1, 0))
    cine = read_cine(folder)
    np.testing.assert_array_equal(
        cine.array[:, :, 0, 0], np.arange(FRAMES)[:, None] + 10 * np.arange(SLICES)
    )
    expected = np.array([5, 6, 7]) + 2 * 1.25 * ACROSS + 3 * 1.5 * DOWN + 8 * NORMAL
    np.testing.assert_allclose(cine.grid.to_lps((2, 3, 1)), expected, atol=1e-3)
    np.testing.assert_allclose(np.diff(cine.times_s), 0.04)


def test_a_missing_frame_is_refused(folder):
    (folder / "series1" / "8").unlink()
    with pytest.raises(InputError, match="2 to 3 frames"):
        read_cine(folder)


def test_a_missing_slice_is_refused(folder):
    for path in (folder / "series3").iterdir():
        path.unlink()
    with pytest.raises(InputError, match="unevenly spaced"):
        read_cine(folder)


def test_a_file_cut_anywhere_is_refused_without_naming_the_patient(folder):
    path = folder / "series1" / "8"
    whole = path.read_bytes()
    for length in range(0, len(whole) - 1, 13):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError) as caught:
            read_cine(folder)
        assert "Secret" not in str(caught.value)
