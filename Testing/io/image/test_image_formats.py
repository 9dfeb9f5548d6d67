"""Image files as other programs write and name them."""

import gzip
import json
import os
import tempfile
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from helpers import oblique_grid, saved
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.io.image import itk_paths
from organmotion.io.image.files import has_frames
from organmotion.io.images import read_cine, read_image, write_cine, write_image

GRID = oblique_grid(0)
IMAGE = Image(np.random.default_rng(0).integers(0, 200, GRID.shape, np.int16), GRID)


def assert_is_the_image(path):
    back = read_image(path)
    np.testing.assert_array_equal(back.array, IMAGE.array)
    np.testing.assert_allclose(back.grid.corners(), GRID.corners(), atol=1e-3)


@pytest.mark.parametrize("ending", [".nrrd", ".nhdr", ".mha", ".mhd"])
def test_a_nifti_that_simpleitk_converted_is_read(tmp_path, ending):
    nifti = sitk.ReadImage(saved(tmp_path / "a.nii.gz", IMAGE))
    sitk.WriteImage(nifti, tmp_path / f"b{ending}", useCompression=True)
    assert_is_the_image(tmp_path / f"b{ending}")


@pytest.mark.parametrize(
    ("truly", "called"),
    [(".nii", ".nii.gz"), (".nii.gz", ".nii"), (".nrrd", ".nii.gz"), (".mha", ""), (".nii", ".x")],
)
def test_a_file_is_read_by_what_it_holds(tmp_path, truly, called):
    assert_is_the_image(saved(tmp_path / f"a{truly}", IMAGE).rename(tmp_path / f"b{called}"))


@pytest.mark.parametrize(("sform_code", "qform_code"), [(2, 1), (1, 1), (4, 2), (2, 0), (0, 0)])
@pytest.mark.parametrize("name", ["out.nii", "out.nii.gz"])
def test_an_output_overlays_its_reference_in_itk_and_nibabel(
    tmp_path, sform_code, qform_code, name
):
    qform, sform = np.diag([1.5, 1.5, 8, 1]), np.diag([1.5, 1.5, 8, 1] if qform_code else [1.0] * 4)
    qform[:3, :3] = Rotation.random(random_state=1).as_matrix() @ qform[:3, :3]
    sform[:3, 3] = 30
    reference = nibabel.Nifti1Image(IMAGE.array, None)
    reference.set_qform(qform, qform_code)
    reference.header.set_sform(sform, sform_code)
    reference.header["descrip"] = b"Secret"
    nibabel.Nifti1Image(IMAGE.array, None, reference.header).to_filename(tmp_path / "ref.nii")
    image = read_image(tmp_path / "ref.nii")
    stored = Grid(**json.loads(json.dumps(image.grid.as_dict())))
    write_cine(tmp_path / name, Cine(np.stack([image.array] * 2), stored))
    write_image(tmp_path / f"3d{name}", image.array, stored)
    theirs = sitk.ReadImage(tmp_path / "ref.nii")
    for path in (tmp_path / name, tmp_path / f"3d{name}"):
        ours = nibabel.load(path)
        np.testing.assert_allclose(
            ours.affine, nibabel.load(tmp_path / "ref.nii").affine, atol=1e-3
        )
        np.testing.assert_array_equal(
            ours.get_fdata().reshape(*IMAGE.array.shape, -1).T[0].T, IMAGE.array
        )
        assert b"Secret" not in ours.header.binaryblock
        itk = sitk.ReadImage(path)
        itk = itk[..., 0] if itk.GetDimension() == 4 else itk
        for index in ((0, 0, 0), (7, 9, 11)):
            assert itk.TransformIndexToPhysicalPoint(index) == pytest.approx(
                theirs.TransformIndexToPhysicalPoint(index), abs=1e-3
            )


def write_sequence(path, axis, *lines):
    frames = np.random.default_rng(0).integers(0, 200, (3, 4, 6, 7), np.uint8)

    def axes(space, own):
        return f"{space} {own}" if axis else f"{own} {space}"

    header = [
        "NRRD0005\ntype: uchar\ndimension: 4\nspace: left-posterior-superior\nencoding: raw",
        f"sizes: {axes('7 6 4', 3)}\nspace directions: {axes('(1,0,0) (0,2,0) (0,0,8)', 'none')}",
        f"kinds: {axes('domain domain domain', 'list')}\nspace origin: (0,0,0)",
        *lines,
    ]
    voxels = (frames if axis else np.moveaxis(frames, 0, -1)).tobytes()
    if path.suffix == ".nhdr":
        header.append("data file: voxels.raw")
        path.with_name("voxels.raw").write_bytes(voxels)
    path.write_bytes("\n".join(header).encode() + b"\n\n" + voxels * (path.suffix == ".nrrd"))
    return frames


@pytest.mark.parametrize("name", ["a.nrrd", "a.seq.nrrd", "a.seq.nhdr"])
@pytest.mark.parametrize(
    ("axis", "lines", "times"),
    [
        (3, ['units: "" "" "" "ms"', "axis 3 index values:=0 30 70"], [0, 0.03, 0.07]),
        (0, ['units: "s" "" "" ""', "axis 0 index values:=0 1.5 4"], [0, 1.5, 4]),
        (3, ['units: "" "" "" "s"', "axis 3 index values:=0 1 2"], None),
        (3, ['units: "" "" "" "%"', "axis 3 index values:=0 30 70"], None),
        (3, ['units: "" "" "" "s"', "axis 3 index values:=ED mid ES"], None),
        (
            3,
            ["axis 3 index values:=0 1 2", "MultiVolume.FrameLabels:=5,35,75"],
            [5e-3, 0.035, 0.075],
        ),
    ],
)
def test_a_slicer_sequence_is_read_with_its_times(tmp_path, name, axis, lines, times):
    frames = write_sequence(tmp_path / name, axis, *lines)
    cine = read_cine(tmp_path / name)
    np.testing.assert_array_equal(cine.array, frames)
    assert cine.times_s is None if times is None else cine.times_s.tolist() == pytest.approx(times)


def test_uneven_times_survive_in_nrrd(tmp_path):
    write_cine(tmp_path / "a.nrrd", Cine(np.stack([IMAGE.array] * 3), GRID, np.array([0.1, 2, 3])))
    assert read_cine(tmp_path / "a.nrrd").times_s.tolist() == [0.1, 2, 3]


def test_a_sound_file_is_never_called_damaged(tmp_path):
    nibabel.Nifti2Image(IMAGE.array, np.eye(4)).to_filename(tmp_path / "two.nii.gz")
    (tmp_path / "page.nii.gz").write_text("<html>Please log in</html>")
    (tmp_path / "a.nrrd.gz").write_bytes(
        gzip.compress(saved(tmp_path / "a.nrrd", IMAGE).read_bytes())
    )
    with zipfile.ZipFile(tmp_path / "study.zip", "w") as archive:
        archive.write(tmp_path / "a.nrrd")
    for name, data in (("b.mhd", "b.raw"), ("c.nhdr", "c.raw"), ("d.hdr", "d.img")):
        saved(tmp_path / name, IMAGE)
        (tmp_path / data).unlink()
    (tmp_path / "bz.nrrd").write_text(
        "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 3 3 3\nencoding: bzip2\n\nBZh"
    )
    for name, cause in {
        "two.nii.gz": "NIfTI-2",
        "page.nii.gz": "not an image",
        "a.nrrd.gz": "archive",
        "study.zip": "archive",
        "b.mhd": "data file .* missing",
        "c.nhdr": "data file .* missing",
        "d.hdr": "img file .* missing",
        "bz.nrrd": "bzip2",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)


@pytest.fixture(params=["same drive", "another drive"])
def windows(request, tmp_path, monkeypatch):
    """A user's folder, which is also %TEMP%, and an ITK that opens only ASCII paths."""

    def ascii_only(owner, name, place):
        real = getattr(owner, name)

        def call(*arguments, **options):
            assert str(arguments[place]).isascii()
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, call)

    def no_link(*_):
        raise OSError

    (home := tmp_path / "Müller").mkdir()
    (shared := tmp_path / "ProgramData").mkdir()
    monkeypatch.setattr(itk_paths, "ASCII_ONLY", True)
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    monkeypatch.setenv("PROGRAMDATA", str(shared))
    ascii_only(sitk, "WriteImage", 1)
    ascii_only(sitk.ImageFileReader, "SetFileName", 1)
    if request.param == "another drive":
        monkeypatch.setattr(os, "link", no_link)
    yield home
    assert not list(shared.iterdir())


@pytest.mark.parametrize("name", ["a.nii.gz", "Größe.nrrd", "心.NII", "ä.mhd", "a.nhdr", "ä.hdr"])
def test_windows_names_are_written_and_read(windows, name):
    assert_is_the_image(saved(windows / name, IMAGE))


def test_a_header_is_read_without_copying_its_voxels(windows):
    write_cine(
        windows / "a.nii",
        Cine(np.zeros((2, 100, 200, 200), np.uint8), oblique_grid(0, (200, 200, 100))),
    )
    assert has_frames(windows / "a.nii")
    with itk_paths.itk_reading(windows / "a.nii", header_only=True) as name:
        assert Path(name).samefile(windows / "a.nii") or Path(name).stat().st_size < 5e6
