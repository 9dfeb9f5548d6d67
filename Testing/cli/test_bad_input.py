import numpy as np
import pytest
import SimpleITK as sitk

from helpers import command, saved, saved_points, two_abdomens
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.io.images import write_cine


@pytest.fixture(scope="module")
def files(beating, lungs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    image, _ = beating.frame(0)
    whole = saved(folder / "heart.nii.gz", image).read_bytes()
    (folder / "cut.nii.gz").write_bytes(whole[: len(whole) // 2])
    (folder / "empty.nii.gz").touch()
    (folder / "broken.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(40))
    (folder / "nothing").mkdir()
    sitk.WriteImage(sitk.Image(32, 32, sitk.sitkUInt8), folder / "flat.png")
    saved(
        folder / "noise.nrrd", Image(np.random.default_rng(0).random(image.array.shape), image.grid)
    )
    saved(folder / "organs.nrrd", two_abdomens()[0])
    saved_points(folder / "two.csv", np.zeros((2, 3)))
    saved_points(folder / "three.csv", np.zeros((3, 3)))
    grid, size = image.grid, image.grid.size
    in_metres = Grid(size, grid.spacing / 1000, grid.origin / 1000)
    saved(folder / "metres.nrrd", Image(image.array, in_metres))
    saved(folder / "constant.nrrd", Image(0 * image.array + 7, grid))
    write_cine(folder / "ct.nrrd", Cine(np.stack([lungs.fixed.array] * 2), lungs.fixed.grid))
    header = "NRRD0004\ntype: uchar\ndimension: 4\nsizes: 9 9 9 900000\nencoding: raw\n\nabc"
    (folder / "endless.nrrd").write_text(header)
    (folder / "dense.vtk").write_text(
        "# vtk DataFile Version 3.0\n\nASCII\nDATASET POLYDATA\nPOINTS 9000000000 float\n"
    )
    return folder


@pytest.mark.parametrize(
    ("words", "culprit", "cause"),
    [
        ("register missing.nii organs.nrrd", "missing.nii", "no such file"),
        ("register organs.nrrd cut.nii.gz", "cut.nii.gz", "truncated"),
        ("register empty.nii.gz organs.nrrd", "empty.nii.gz", "empty"),
        ("register flat.png organs.nrrd", "flat.png", "2D"),
        ("register organs.nrrd organs.nrrd --fixed-landmarks two.csv", "two.csv", "other scan"),
        (
            "register organs.nrrd organs.nrrd "
            "--fixed-landmarks two.csv --moving-landmarks three.csv",
            "two.csv",
            "has 3",
        ),
        ("warp organs.nrrd broken.h5 --reference organs.nrrd", "broken.h5", "truncated"),
        ("heart shape noise.nrrd", "noise.nrrd", "no heart"),
        ("heart shape metres.nrrd", "metres.nrrd", "voxel spacing"),
        ("register metres.nrrd heart.nii.gz", "metres.nrrd", "millimetres"),
        ("heart shape constant.nrrd", "constant.nrrd", "no heart"),
        ("register constant.nrrd heart.nii.gz", "constant.nrrd", "same value"),
        ("heart cine ct.nrrd", "ct.nrrd", "CT"),
        ("heart cine endless.nrrd", "endless.nrrd", "900,000 frames; the limit"),
        ("register dense.vtk dense.vtk", "dense.vtk", "points; the limit"),
        ("heart cine heart.nii.gz", "heart.nii.gz", "one frame"),
        ("heart cine nothing", "nothing", "DICOM"),
        ("heart track nothing heart.nii.gz", "nothing", "not a heart folder"),
        ("heart shape heart.nii.gz --model nothing", "nothing", "not a model folder"),
        ("train shape nothing", "nothing", "no ACDC folders"),
    ],
)
def test_one_plain_message_status_2_and_no_output(
    files, tmp_path, monkeypatch, words, culprit, cause
):
    monkeypatch.chdir(files)
    done = command(*words.split(), "--out", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    (message,) = done.stderr.splitlines()
    assert message.startswith(f"Error: {culprit}: ")
    assert cause in message
    assert not list(tmp_path.iterdir())


def test_cuda_without_a_gpu_is_a_plain_error(files, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    organs = files / "organs.nrrd"
    done = command("register", organs, organs, "--device", "cuda", "--out", tmp_path / "out")
    assert (done.returncode, "no CUDA GPU" in done.stderr) == (2, True)
