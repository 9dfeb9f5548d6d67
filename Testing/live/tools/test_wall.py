import numpy as np
import pytest
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkTriangle

from organmotion.live.tools.wall import Wall, distance_to_triangles


@pytest.mark.parametrize("seed", range(4))
def test_distances_to_triangles_are_those_of_vtk(seed):
    for corners in np.random.default_rng(seed).normal(size=(50, 3, 3)):
        triangle, squared = vtkTriangle(), reference(0.0)
        for number, corner in enumerate(corners):
            triangle.GetPoints().SetPoint(number, *corner)
        triangle.EvaluatePosition((0, 0, 0), [0] * 3, reference(0), [0] * 3, squared, [0] * 3)
        assert distance_to_triangles(corners[None]) == pytest.approx(squared.get() ** 0.5, abs=1e-6)


def test_a_point_is_placed_among_a_hearts_walls(tracker):
    mesh, rng = tracker.organ.mesh, np.random.default_rng(0)
    wall = Wall(mesh.points, tracker.wall, tracker.surfaces)
    for tet in rng.choice(len(mesh.tets), 30):
        relative = mesh.points - mesh.points[mesh.tets[tet]].mean(axis=0)
        assert wall.label_at(relative) == mesh.labels[tet]
        assert wall.distance_mm(relative) == distance_to_triangles(relative[tracker.wall])
    assert wall.label_at(mesh.points - (0, 0, -60)) == 0


def test_the_open_valve_is_no_wall(beating, tracker):
    points = tracker.organ.mesh.points
    valve = np.array([0, 0, points[np.unique(tracker.surfaces.of(3)), 2].min() + 3])
    assert Wall(points, tracker.wall, tracker.surfaces).distance_mm(points - valve) > 10
