import numpy as np
import pytest
import SimpleITK as sitk

from helpers import blobs, saved
from organmotion.api.images import as_cine, as_image
from organmotion.errors import InputError


@pytest.mark.parametrize("given", [str, lambda path: path, sitk.ReadImage])
def test_a_path_does_as_well_as_a_simpleitk_image(tmp_path, given):
    image = blobs([(0, 0, 0)], [20])
    path = saved(tmp_path / "a.nrrd", image)
    np.testing.assert_array_equal(as_image(given(path), "image").array, image.array)
    assert as_cine(given(path), "cine").grid.same_as(image.grid)


def test_what_is_no_image_is_named(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        as_cine(tmp_path / "a.nii", "cine")
    with pytest.raises(InputError, match=r"mask: must be a 3D image .* or a path"):
        as_image(np.zeros((3, 3, 3)), "mask")
