import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import EnhancedMRImageStorage, MRImageStorage, RLELossless, generate_uid

from organmotion.errors import InputError
from organmotion.io.images import read_cine

SLICES, FRAMES = 4, 3
ACROSS, DOWN = np.array([0.6, 0.8, 0]), np.array([0, 0, -1.0])
NORMAL = np.cross(ACROSS, DOWN)


def write_slice(path, z, t, across=ACROSS, down=DOWN, **fields):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.full((6, 5), 10 * z + t, np.uint16), "MONOCHROME2", 16)
    dataset.SOPClassUID, dataset.SOPInstanceUID = MRImageStorage, generate_uid()
    dataset.SeriesInstanceUID, dataset.PatientName = f"1.2.{z}", "Secret^Name"
    dataset.ImageOrientationPatient = [*across, *down]
    dataset.ImagePositionPatient = np.round(np.array([5, 6, 7]) + 8 * z * NORMAL, 4).tolist()
    dataset.PixelSpacing, dataset.TriggerTime = [1.5, 1.25], 40 * t + z
    dataset.update(fields)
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


def test_a_file_cut_anywhere_is_made_up_for_without_naming_the_patient(folder):
    path, expected = folder / "series1" / "8", read_cine(folder).array
    whole = path.read_bytes()
    for length in range(0, len(whole) - 1, 13):
        path.write_bytes(whole[:length])
        cine = read_cine(folder)
        np.testing.assert_array_equal(cine.array[::2], expected[::2])
        notes = " ".join(cine.notes)
        assert "1 slice had 2 frames instead of 3" in notes
        assert length < 132 or "truncated or damaged" in notes
        assert "Secret" not in notes


def test_scouts_and_phase_images_are_passed_over(folder):
    clean = read_cine(folder).array
    for z in range(9):
        write_slice(folder / "scout" / str(z), z, 0, SeriesInstanceUID="1.3")
    for z in range(SLICES):
        for t in range(FRAMES):
            write_slice(
                folder / "phase" / f"{z}{t}",
                z,
                t,
                SeriesInstanceUID="1.4",
                ImageType=["ORIGINAL", "PRIMARY", "P"],
            )
    np.testing.assert_array_equal(read_cine(folder).array, clean)


def test_several_cines_are_listed_and_one_can_be_picked(folder):
    for z in range(5):
        for t in range(2):
            fields = {"SeriesInstanceUID": "1.3", "SeriesNumber": 7, "SeriesDescription": "Secret"}
            write_slice(folder / "again" / f"{z}{t}", z, t, **fields)
    with pytest.raises(InputError, match=r"#2: series 7, 5 oblique slice.* 2 frame") as caught:
        read_cine(folder)
    assert "Secret" not in str(caught.value)
    shapes = [read_cine(folder.with_name(f"{folder.name}#{n}")).array.shape[:2] for n in (1, 2)]
    assert shapes == [(FRAMES, SLICES), (2, 5)]


@pytest.mark.parametrize("compression", ["RLE", "JPEG", "JPEG2000"])
def test_compressed_pixels_are_read(folder, tmp_path_factory, compression):
    scratch = tmp_path_factory.mktemp("codec") / "one.dcm"
    clean = read_cine(folder).array
    for path in folder.glob("*/*"):
        dataset = pydicom.dcmread(path)
        # The JPEG 2000 encoder cannot take a tiny image.
        dataset.set_pixel_data(np.tile(dataset.pixel_array, (20, 20)), "MONOCHROME2", 16)
        dataset.RescaleSlope, dataset.RescaleIntercept = 2, -5
        if compression == "RLE":
            dataset.compress(RLELossless)
        else:
            sitk.WriteImage(
                sitk.GetImageFromArray(dataset.pixel_array), scratch, True, compressor=compression
            )
            packed = pydicom.dcmread(scratch)
            dataset["PixelData"] = packed["PixelData"]
            dataset.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
        assert dataset.file_meta.TransferSyntaxUID.is_compressed
        dataset.save_as(path)
    np.testing.assert_array_equal(read_cine(folder).array, 2 * np.tile(clean, (20, 20)) - 5)


@pytest.mark.parametrize("items", [0, 1])
def test_empty_frame_groups_in_a_plain_file_change_nothing(folder, items):
    clean = read_cine(folder).array
    groups = [pydicom.Dataset()] * items
    write_slice(folder / "series0" / "9", 0, 0, PerFrameFunctionalGroupsSequence=groups)
    np.testing.assert_array_equal(read_cine(folder).array, clean)


def test_an_enhanced_file_equals_its_single_frames_whatever_philips_adds(folder, tmp_path_factory):
    def group(**sequences):
        whole = pydicom.Dataset()
        for name, fields in sequences.items():
            setattr(whole, f"{name}Sequence", [item := pydicom.Dataset()])
            item.update(fields)
        return whole

    singles = [pydicom.dcmread(path) for path in sorted(folder.glob("*/*"))]
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.stack([each.pixel_array for each in singles]), "MONOCHROME2", 16)
    dataset.SOPClassUID = EnhancedMRImageStorage
    dataset.SharedFunctionalGroupsSequence = [
        group(
            PixelMeasures={"PixelSpacing": [1.5, 1.25]},
            PlaneOrientation={"ImageOrientationPatient": [*ACROSS, *DOWN]},
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePosition={"ImagePositionPatient": each.ImagePositionPatient},
            CardiacSynchronization={"NominalCardiacTriggerDelayTime": float(each.TriggerTime)},
        )
        for each in singles
    ]
    for own in dataset.PerFrameFunctionalGroupsSequence:
        private = pydicom.Dataset()
        private.ImagePositionPatient = [
            x - 1 for x in own.PlanePositionSequence[0].ImagePositionPatient
        ]
        own.add_new((0x2005, 0x140F), "SQ", [private])
    dataset.save_as(
        path := tmp_path_factory.mktemp("enhanced") / "IM_0001", enforce_file_format=True
    )
    ours, clean = read_cine(path), read_cine(folder)
    np.testing.assert_array_equal(ours.array, clean.array)
    np.testing.assert_allclose(ours.grid.corners(), clean.grid.corners())
    np.testing.assert_allclose(ours.times_s, clean.times_s)
