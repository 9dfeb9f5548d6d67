import numpy as np
import pytest
from vtkmodules.vtkFiltersSources import vtkSphereSource

from organmotion.errors import InputError
from organmotion.io.meshes import points_of, read_mesh, write_mesh

suffixes = pytest.mark.parametrize("suffix", [".vtp", ".vtk", ".ply", ".stl"])


def sphere():
    source = vtkSphereSource(center=(10, 20, 30), theta_resolution=30, phi_resolution=30)
    source.Update()
    return source.GetOutput()


@suffixes
def test_a_written_mesh_says_that_it_is_lps(tmp_path, suffix):
    write_mesh(tmp_path / f"a{suffix}", sphere())
    points = points_of(read_mesh(tmp_path / f"a{suffix}", "ras"))
    np.testing.assert_allclose(points.mean(axis=0), (10, 20, 30), atol=0.01)


@pytest.mark.parametrize("suffix", [".ply", ".stl"])
def test_a_ras_header_is_honoured(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_mesh(path, sphere())
    path.write_bytes(path.read_bytes().replace(b"SPACE=LPS", b"SPACE=RAS"))
    np.testing.assert_allclose(points_of(read_mesh(path)).mean(axis=0), (-10, -20, 30), atol=0.01)


@suffixes
def test_a_truncated_mesh_is_refused_quietly(tmp_path, capfd, suffix):
    path = tmp_path / f"a{suffix}"
    write_mesh(path, sphere())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
    with pytest.raises(InputError, match="truncated"):
        read_mesh(path)
    assert capfd.readouterr() == ("", "")
