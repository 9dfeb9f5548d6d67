import meshio
import numpy as np
import pytest
import skfem
from skfem.models.poisson import laplace
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersVerdict import vtkMeshQuality

from helpers import command, succeeds
from organmotion.api.heart import Sample, build_heart
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.mesh import tet_volumes
from organmotion.io.image.itk import to_itk
from organmotion.io.meshes import read_mesh

SIZE_MM = 3.0


@pytest.fixture(scope="module")
def heart(beating):
    plain = build_heart(*(to_itk(each.array, each.grid) for each in beating.frame(0)))
    grid = Grid.centred((0, 0, 40), (30, 30, 40), 4.0)
    return plain.paint(to_itk(grid.points()[..., 0].copy(), grid), align=False, threshold="none")


@pytest.fixture(scope="module")
def frames(heart):
    return heart.track(signal=[Sample(lv_ml=0.5 * heart.report["lv_ml"])])


@pytest.fixture(scope="module")
def exported(heart, frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    report = heart.export(folder, "gmsh", size_mm=SIZE_MM, frames=frames)
    assert report["verdict"] == "passed"
    return folder, meshio.read(folder / "mesh.msh")


def faces_of(mesh, name):
    tags = mesh.cell_data_dict["gmsh:physical"]["triangle"]
    return mesh.cells_dict["triangle"][tags == mesh.field_data[name][0]]


def test_the_mesh_is_the_wall_in_sound_elements_of_the_chosen_size(heart, exported):
    folder, mesh = exported
    solid = skfem.MeshTet(mesh.points.T, mesh.cells_dict["tetra"].T)
    lengths = np.linalg.norm(np.subtract(*mesh.points[solid.edges]), axis=1)
    assert lengths.mean() == pytest.approx(SIZE_MM, rel=0.1)
    volume = tet_volumes(mesh.points, mesh.cells_dict["tetra"]).sum() / 1000
    assert volume == pytest.approx(heart.report["myocardium_ml"], rel=0.02)
    # A mesh that did not conform would have bare faces inside it, and so more than one hole.
    assert solid.nvertices - solid.nedges + solid.nfacets - solid.nelements == 1
    assert len(solid.boundary_facets()) == len(mesh.cells_dict["triangle"])
    quality = vtkMeshQuality()
    quality.SetInputData(read_mesh(folder / "mesh.vtu"))
    quality.SetTetQualityMeasureToScaledJacobian()
    quality.Update()
    jacobians = vtk_to_numpy(quality.GetOutput().GetCellData().GetArray("Quality"))
    assert jacobians.min() > 0
    assert np.mean(jacobians > 0.1) > 0.999


def test_tags_and_coordinates_match_the_phantom_and_another_solver(beating, exported):
    mesh = exported[1]
    inner, outer, base = (
        np.unique(faces_of(mesh, n)) for n in ("endocardium", "epicardium", "base")
    )
    x, y, z = mesh.points.T
    for nodes, radii in zip((inner, outer), beating._rest_radii(z), strict=True):
        assert np.median(np.abs(np.hypot(x, y) - radii)[nodes]) < 1
    assert z[base].max() < 10
    assert not np.intersect1d(inner, outer).size

    solid = skfem.MeshTet(mesh.points.T, mesh.cells_dict["tetra"].T)
    matrix, known = laplace.assemble(skfem.Basis(solid, skfem.ElementTetP1())), np.zeros(len(z))
    known[outer] = 1
    solved = skfem.solve(*skfem.condense(matrix, x=known, D=np.append(inner, outer)))
    assert np.abs(solved.clip(0, 1) - mesh.point_data["transmural"]).max() < 1e-3

    heights = mesh.point_data["apex_to_base"]
    assert (heights[base] == 1).all()
    assert heights[z.argmax()] < 0.1
    assert np.corrcoef(heights, z)[0, 1] < -0.97
    assert 0.4 < np.median(heights[np.abs(z - 52) < 3]) < 0.6
    assert set(mesh.cell_data_dict["aha_segment"]["tetra"]) == set(range(1, 18))
    assert np.nanmean(np.abs(mesh.point_data["paint"] - x)) < 2


def test_fibres_turn_from_a_right_handed_helix_to_a_left_handed_one(exported):
    mesh = exported[1]
    tets = mesh.cells_dict["tetra"]
    fibres, sheets = (mesh.cell_data_dict[name]["tetra"] for name in ("fibres", "sheets"))
    assert np.allclose(np.linalg.norm([fibres, sheets], axis=2), 1)
    assert np.allclose((fibres * sheets).sum(axis=1), 0)
    centres, depths = mesh.points[tets].mean(axis=1), mesh.point_data["transmural"][tets].mean(1)
    around = np.cross((0, 0, 1), centres) / np.hypot(*centres.T[:2])[:, None]
    helix = np.degrees(np.arctan(fibres[:, 2] / (fibres * around).sum(axis=1)))
    middle = np.abs(centres[:, 2] - 28) < 10
    assert np.abs(helix - (60 - 120 * depths))[middle].mean() < 4


def test_the_frames_move_as_the_heart_did(frames, exported):
    folder, mesh = exported
    moved = mesh.points + mesh.point_data["displacement_000"]
    assert np.allclose(np.load(folder / "frames.npy")[0], moved, atol=1e-3)
    assert np.linalg.norm(moved - mesh.points, axis=1).mean() > 3
    assert np.linalg.norm(frames.track_points(mesh.points)[0] - moved, axis=1).mean() < 0.4
    assert tet_volumes(moved, mesh.cells_dict["tetra"]).min() > 0


def test_abaqus_gets_the_same_mesh_with_its_surfaces(heart, exported, tmp_path):
    heart.export(tmp_path, "Abaqus", size_mm=SIZE_MM)
    ours, mesh = meshio.read(tmp_path / "mesh.inp"), exported[1]
    assert np.allclose(ours.points, mesh.points, atol=1e-5)
    corners = {"S1": [0, 1, 2], "S2": [0, 3, 1], "S3": [1, 3, 2], "S4": [2, 3, 0]}
    faces = [
        ours.cells_dict["tetra"][ours.cell_sets[f"endocardium_{side}"][0]][:, own]
        for side, own in corners.items()
    ]
    as_set = [
        {*map(frozenset, each.tolist())}
        for each in (np.vstack(faces), faces_of(mesh, "endocardium"))
    ]
    assert as_set[0] == as_set[1]
    assert np.array_equal(ours.point_sets["base"], np.unique(faces_of(mesh, "base")))


def test_the_command_writes_opencarp_in_micrometres(heart, exported, tmp_path):
    mesh, folder, out = exported[1], tmp_path / "heart", tmp_path / "out"
    heart.save(folder)
    report = succeeds("heart", "export", folder, "--format", "opencarp", "--size", SIZE_MM, out=out)
    assert np.allclose(np.loadtxt(out / "mesh.pts", skiprows=1), 1000 * mesh.points, atol=0.01)
    count, *rows = (out / "mesh.elem").read_text().splitlines()
    assert int(count) == len(rows) == report["elements"]
    assert rows[-1] == "Tt {} {} {} {} 1".format(*mesh.cells_dict["tetra"][-1])
    assert np.loadtxt(out / "mesh.lon", skiprows=1).shape == (len(rows), 6)
    assert np.array_equal(
        np.loadtxt(out / "base.vtx", skiprows=2), np.unique(faces_of(mesh, "base"))
    )
    done = command(
        "heart", "export", folder, "--format", "gmsh", "--frames", folder, "--out", out / "b"
    )
    assert (done.returncode, "holds no frames" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "wrong",
    [{"format": "stl"}, {"size_mm": 0.5}, {"size_mm": float("nan")}, {"helix_degrees": (120, 0)}],
)
def test_bad_settings_are_refused_and_write_nothing(heart, tmp_path, wrong):
    with pytest.raises(InputError):
        heart.export(tmp_path / "out", **{"format": "gmsh"} | wrong)
    assert not (tmp_path / "out").exists()
