import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.io.text.landmarks import Landmarks, read_landmarks, write_landmarks

POINTS = [[1.5, -2, 3], [4, 5, -6.25]]
GRID = Grid((9, 9, 9), (0.5, 1, 0.25), (1.5, -2, -6.25))
FORMS = [
    ("a.csv", None, "label,l,p,s\nA,1.5,-2,3\nB,4,5,-6.25\n"),
    ("a.csv", None, "label,r,a,s\nA,-1.5,2,3\nB,-4,-5,-6.25"),
    ("a.CSV", None, "\ufeffPoints\r\n\r\nS (mm);L (mm);P (mm)\r\n3;1,5;-2\r\n;;\r\n-6,25;4;5\r\n"),
    ("a.tsv", "ras", "x\ty\tz\n-1.5\t2\t3\n-4\t-5\t-6.25\n"),
    ("a.csv", "ras", "l,p,s\n1.5,-2,3\n4,5,-6.25\n"),
    ("a.txt", None, "point\n2\n1.5 -2 3\n4 5 -6.25\n"),
    ("a.txt", None, "index\n2\n0 0 37\n5 7 0\n"),
    ("a.txt", "dirlab", "1\t1\t38\t\n6\t8\t1\t\n"),
    ("a.fcsv", None, "# CoordinateSystem = 0\n1,-1.5,2,3\n2,-4,-5,-6.25\n"),
    ("a.fcsv", None, "# CoordinateSystem = LPS\n1,1.5,-2,3\n2,4,5,-6.25\n"),
    ("a.fcsv", "lps", "1,1.5,-2,3,0,0,0,1,1,1,0,A,,,2,0\n2,4,5,-6.25,0,0,0,1,1,1,0,B,,,2,0\n"),
    ("a.csv", None, "l,p,s,defined\n1.5,-2,3,1\n4,5,-6.25,TRUE\n"),
]


@pytest.mark.parametrize(("name", "space", "text"), FORMS)
def test_every_form_gives_the_same_points(tmp_path, name, space, text):
    (tmp_path / name).write_bytes(text.encode())
    np.testing.assert_allclose(read_landmarks(tmp_path / name, space, GRID).points, POINTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n", "LPS or RAS"),
        ("1 2 3\n", "dirlab"),
        ("l,p,s\n1,2,3\n4,5\n", "line 3"),
        ("l,p,s\n1,nan,3\n", "line 2"),
        ("l,p,s\n1,5,2,5,3,5\n", "line 2"),
        ("label,l,p,s\nA,1,2,3\nTotal,1,2,3\n", "'Total' row"),
        ("l,p,s\n", "no landmarks"),
        ("point\n3\n1 2 3\n", "count"),
    ],
)
def test_an_unclear_file_gets_its_cause(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_landmarks(tmp_path / "a.csv")


def markups(units, **more):
    points = [{"position": point, **more} for point in POINTS]
    return json.dumps({"markups": [{"coordinateUnits": units, "controlPoints": points}]})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.mrk.json", markups("mm", positionStatus="missing")),
        ("a.fcsv", "# CoordinateSystem = LPS\n1,0,0,0,0,0,0,1,1,1,0,skipped,,,3,0\n"),
        ("a.fcsv", '# CoordinateSystem = LPS\n1,0,0,0,0,0,0,1,1,1,0,"a, b",,,0,0\n'),
        ("a.csv", "label,l,p,s,defined\nA,1,2,3,1\nB,0,0,0,0\n"),
    ],
)
def test_a_point_that_is_not_placed_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="not placed yet"):
        read_landmarks(tmp_path / name)


@pytest.mark.parametrize(
    ("units", "mm"),
    [(["mm", "UCUM", "millimeter"], 1), ("um", 0.001), (["um", "UCUM", "micrometer"], 0.001)],
)
def test_markups_are_read_in_their_units(tmp_path, units, mm):
    (tmp_path / "a.mrk.json").write_text(markups(units))
    np.testing.assert_allclose(read_landmarks(tmp_path / "a.mrk.json").points / mm, POINTS)


@pytest.mark.parametrize("name", ["a.csv", "a.mrk.json"])
def test_written_landmarks_come_back(tmp_path, name):
    write_landmarks(tmp_path / name, Landmarks(['a, "b"', "é"], np.array(POINTS)))
    back = read_landmarks(tmp_path / name)
    assert (back.names, back.points.tolist()) == (['a, "b"', "é"], POINTS)


def test_a_name_is_not_written_as_a_formula(tmp_path):
    write_landmarks(tmp_path / "a.csv", Landmarks(["=1+1"], np.array([[-1.0, 2, 3]])))
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=1+1,-1.0,2.0,3.0"


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(FORMS), st.integers(0, 60), st.integers(0, 6), st.binary(max_size=6))
def test_damaged_text_gives_points_or_a_message(tmp_path_factory, form, at, length, junk):
    name, space, text = form
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(text.encode()[:at] + junk + text.encode()[at + length :])
    try:
        points = read_landmarks(path, space, GRID).points
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert points.shape[1] == 3
        assert np.isfinite(points).all()
