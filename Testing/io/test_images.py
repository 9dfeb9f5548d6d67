import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from helpers import blobs, oblique_grid, room_for, saved
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.io.image.labels import as_labels
from organmotion.io.images import input_notes, read_cine, read_image, write_cine


def noise(seed=0):
    grid = oblique_grid(seed, (40, 30, 20))
    return Image(np.random.default_rng(seed).integers(0, 200, grid.shape, np.int16), grid)


@pytest.mark.parametrize(
    "suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".NII.GZ", ".Nii", ".NRRD", ".MHA"]
)
def test_an_image_comes_back_as_it_was_written(tmp_path, suffix):
    image = noise()
    back = read_image(saved(tmp_path / f"my scän{suffix}", image))
    np.testing.assert_array_equal(back.array, image.array)
    np.testing.assert_allclose(back.grid.corners(), image.grid.corners(), atol=1e-3)


def test_nibabel_places_a_written_cine_where_we_do(tmp_path):
    image = noise()
    write_cine(
        tmp_path / "a.nii.gz", Cine(np.stack([image.array] * 3), image.grid, np.arange(3) / 25)
    )
    theirs = nibabel.load(tmp_path / "a.nii.gz")
    assert theirs.shape == (*image.grid.size, 3)
    assert theirs.header.get_zooms()[3] == pytest.approx(0.04)
    ras = (theirs.affine @ (3, 4, 5, 1))[:3]
    np.testing.assert_allclose(ras * (-1, -1, 1), image.grid.to_lps((3, 4, 5)), atol=1e-3)


@pytest.mark.parametrize(
    ("step", "unit", "second"), [(40, "msec", 0.04), (0.04, "sec", 0.04), (1, "unknown", None)]
)
def test_time_is_read_only_where_the_file_knows_it(tmp_path, step, unit, second):
    image = nibabel.Nifti1Image(np.ones((4, 4, 4, 3), np.float32), np.eye(4))
    image.header.set_zooms((1, 1, 1, step))
    image.header.set_xyzt_units("mm", unit)
    image.to_filename(tmp_path / "a.nii")
    times = read_cine(tmp_path / "a.nii").times_s
    assert times is None if second is None else times[1] == pytest.approx(second)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".img", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.99])
def test_a_truncated_file_is_refused_quietly(tmp_path, capfd, suffix, kept):
    path = saved(tmp_path / f"a{suffix}", noise())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated|empty"):
        read_image(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (sitk.Image(8, 8, sitk.sitkUInt8), "2D"),
        (sitk.Image([8, 8, 8, 3], sitk.sitkUInt8), "4D"),
        (sitk.Image([8, 8, 8], sitk.sitkVectorUInt8, 3), "vector"),
        (sitk.GetImageFromArray(np.full((4, 4, 4), np.nan)), "NaN"),
    ],
)
def test_the_wrong_kind_of_image_is_named(tmp_path, image, cause):
    sitk.WriteImage(image, tmp_path / "a.mha")
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path / "a.mha")


def test_a_header_that_claims_too_many_voxels_is_refused(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 3000 3000 3000\nencoding: raw\n\nabc"
    (tmp_path / "a.nrrd").write_text(header)
    with pytest.raises(InputError, match="limit"):
        read_image(tmp_path / "a.nrrd")


def test_label_maps_are_told_from_images_by_their_patches():
    labels = blobs([(0, 0, 0), (30, 0, 0)], [30, 20])
    assert as_labels(Image(labels.array.astype(np.float32), labels.grid)).array.dtype.kind == "u"
    assert as_labels(Image(noise().array.astype(np.uint8), noise().grid)) is None
    assert as_labels(Image(labels.array * 0.3, labels.grid)) is None


def test_smooth_and_enlarged_images_are_not_label_maps():
    grid = oblique_grid(0, (300, 30, 20))
    ramp = np.broadcast_to(np.linspace(20, 60, 300).astype(np.uint8), grid.shape)
    enlarged = np.repeat(np.random.default_rng(0).integers(1, 200, (20, 30, 100), np.uint8), 3, 2)
    many = np.repeat(np.random.default_rng(0).integers(1, 200, (20, 30, 30), np.uint8), 10, 2)
    assert [as_labels(Image(a, grid)) is None for a in (ramp, enlarged, many)] == [
        True,
        True,
        False,
    ]


def test_slicers_sequence_file_is_a_cine(tmp_path):
    frames = np.random.default_rng(0).integers(0, 200, (5, 4, 6, 7), np.uint8)
    header = (
        "NRRD0005\ntype: uchar\ndimension: 4\nspace: left-posterior-superior\nsizes: 5 7 6 4\n"
        "space directions: none (1,0,0) (0,2,0) (0,0,8)\nkinds: list domain domain domain\n"
        "encoding: raw\nspace origin: (0,0,0)\n\n"
    )
    (tmp_path / "a.seq.nrrd").write_bytes(header.encode() + np.moveaxis(frames, 0, -1).tobytes())
    np.testing.assert_array_equal(read_cine(tmp_path / "a.seq.nrrd").array, frames)


def test_a_compressed_file_is_not_mistaken_for_its_uncompressed_namesake(tmp_path):
    saved(tmp_path / "a.nii", noise(1))
    np.testing.assert_array_equal(
        read_image(saved(tmp_path / "a.nii.gz", noise(2))).array, noise(2).array
    )
    np.testing.assert_array_equal(read_image(tmp_path / "a.nii").array, noise(1).array)


@pytest.mark.parametrize("with_qform", [False, True])
def test_axes_that_are_off_by_rounding_are_read_and_sheared_ones_refused(tmp_path, with_qform):
    def written(skew):
        affine = np.diag([1.5, 1.5, 8, 1])
        affine[0, 2] = 8 * skew
        image = nibabel.Nifti1Image(noise().array[..., None], affine)
        image.set_qform(affine, code=int(with_qform))
        image.to_filename(tmp_path / "a.nii")
        return tmp_path / "a.nii"

    np.testing.assert_allclose(
        read_image(written(0.0002)).grid.to_lps((2, 2, 2)), (-3, -3, 16), atol=0.01
    )
    with pytest.raises(InputError, match="sheared"):
        read_image(written(0.2))


def test_labels_that_scaling_left_a_little_off_are_whole_again():
    labels = blobs([(0, 0, 0), (30, 0, 0)], [30, 20])
    np.testing.assert_array_equal(
        as_labels(Image(labels.array * 0.99998 - 1e-6, labels.grid)).array, labels.array
    )


def test_a_segmentations_layers_are_merged_unless_they_overlap(tmp_path):
    def written(gap):
        balls = [blobs([(x, 0, 0)], [20]).array for x in (0, gap)]
        image = sitk.GetImageFromArray(np.stack(balls, axis=-1), isVector=True)
        for number in range(2):
            for key, value in (("ID", f"s{number}"), ("Layer", number), ("LabelValue", 1)):
                image.SetMetaData(f"Segment{number}_{key}", str(value))
        sitk.WriteImage(image, tmp_path / "a.seg.nrrd")
        return tmp_path / "a.seg.nrrd"

    np.testing.assert_array_equal(
        read_image(written(50)).array, blobs([(0, 0, 0), (50, 0, 0)], [20, 20]).array
    )
    with pytest.raises(InputError, match="overlap"):
        read_image(written(20))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_full_disk_is_not_mistaken_for_success(tmp_path, suffix):
    with room_for(5000), pytest.raises(InputError, match="disk full"):
        saved(tmp_path / f"a{suffix}", noise())


def test_input_notes_go_by_role_and_number():
    image = Image(np.zeros((2, 2, 2)), Grid.centred((0, 0, 0), (2, 2, 2), 1), ("Left out 1.",))
    notes = input_notes(fixed_mask=image, segmentation=None, observation=[image, image])
    roles = "fixed mask", "observation 1", "observation 2"
    assert notes == {"input_notes": [f"{role}: Left out 1." for role in roles]}
