import csv
from xml.etree import ElementTree

import nibabel
import numpy as np
import pytest
import trimesh
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

from helpers import command, saved, saved_points, succeeds, table
from organmotion.cli.app import main
from organmotion.geometry.grid import Grid
from organmotion.io.images import write_cine
from organmotion.registration.metrics import dice


def measures(folder):
    with (folder / "measures.csv").open() as file:
        return list(csv.DictReader(file))


def by_vtk(path):
    reader = vtkXMLUnstructuredGridReader(file_name=str(path))
    sizes = vtkCellSizeFilter(input_connection=reader.GetOutputPort())
    sizes.Update()
    return sizes.GetOutput()


def test_a_cine_that_starts_in_systole_gives_every_file_and_the_true_ef(beating, tmp_path):
    cine, truth = beating.cine(5)
    cine.array[:], truth.array[:] = np.roll(cine.array, 3, 0), np.roll(truth.array, 3, 0)
    write_cine(tmp_path / "cine.nii.gz", cine)
    out = tmp_path / "out"
    report = succeeds("heart", "cine", tmp_path / "cine.nii.gz", out=out)
    true_ef = 100 * (1 - beating.volumes_ml(1)[3] / beating.volumes_ml(0)[3])
    assert report["lv_ef_percent"] == pytest.approx(true_ef, abs=6)
    assert (report["ed_frame"], report["es_frame"]) == (3, 0)
    assert f"{report['lv_ef_percent']:.0f}%" in (out / "report.html").read_text()

    rows = measures(out)
    assert list(rows[0])[:5] == ["frame", "time_s", "lv_ml", "rv_ml", "myocardium_ml"]
    assert [float(row["time_s"]) for row in rows] == pytest.approx(cine.times_s)
    rest, frame = by_vtk(out / "heart.vtu"), by_vtk(out / "frames" / "000.vtu")
    assert frame.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "LPS"
    corners = [vtk_to_numpy(mesh.GetCells().GetConnectivityArray()) for mesh in (rest, frame)]
    np.testing.assert_array_equal(*corners)
    label, volume = (vtk_to_numpy(frame.GetCellData().GetArray(n)) for n in ("label", "Volume"))
    assert volume[label == 3].sum() / 1000 == pytest.approx(float(rows[0]["lv_ml"]), rel=1e-3)
    assert (
        dice(np.asarray(nibabel.load(out / "labels.nii.gz").dataobj).T == 3, truth.array == 3) > 0.9
    )

    succeeds("heart", "track", out, tmp_path / "cine.nii.gz", "--slices", "5", out=tmp_path / "one")
    curves = [[float(row["lv_ml"]) for row in each] for each in (rows, measures(tmp_path / "one"))]
    assert curves[1] == pytest.approx(curves[0], rel=0.04)

    series = [entry.attrib for entry in ElementTree.parse(out / "frames.pvd").iter("DataSet")]
    assert [float(entry["timestep"]) for entry in series] == pytest.approx(cine.times_s)
    assert all((out / entry["file"]).is_file() for entry in series)
    surface = trimesh.load(out / "surfaces" / "lv.stl")
    assert surface.volume / 1000 == pytest.approx(report["lv_edv_ml"], rel=0.03)
    assert "cannot be told from inferior" in (out / "report.html").read_text()
    assert len((out / "segments.csv").read_text().splitlines()) == 18

    (tmp_path / "ecg.csv").write_text("time_s,phase\n5,0\n5.4,0.4\n5.9,1\n")
    succeeds("heart", "track", out, "--signal", tmp_path / "ecg.csv", out=tmp_path / "gated")
    gated = measures(tmp_path / "gated")
    assert [float(row["time_s"]) for row in gated] == [5, 5.4, 5.9]
    ends = [report[f"lv_{phase}v_ml"] for phase in ("ed", "es", "ed")]
    assert [float(row["lv_ml"]) for row in gated] == pytest.approx(ends, rel=1e-3)
    done = command(
        "heart",
        "track",
        out,
        tmp_path / "cine.nii.gz",
        "--signal",
        tmp_path / "ecg.csv",
        "--out",
        tmp_path / "no",
    )
    assert (done.returncode, "3 row(s), but 5 frame(s)" in done.stderr) == (2, True)


def test_a_segmented_heart_follows_several_files_in_order(beating, tmp_path):
    image, labels = beating.frame(0)
    ed, drawn = saved(tmp_path / "ed.nrrd", image), saved(tmp_path / "labels.nrrd", labels)
    succeeds("heart", "shape", ed, "--segmentation", drawn, out=tmp_path / "heart")
    es = saved(tmp_path / "es.nrrd", beating.frame(1)[0].slice(5))
    succeeds("heart", "track", tmp_path / "heart", es, ed, out=tmp_path / "out")
    found = [float(row["lv_ml"]) for row in measures(tmp_path / "out")]
    assert found == pytest.approx([beating.volumes_ml(1)[3], beating.volumes_ml(0)[3]], rel=0.15)


def test_the_demo_scores_each_job(tmp_path):
    report = succeeds("demo", out=tmp_path)
    heart, lungs = report["heart"], report["lungs"]
    assert heart["lv_ef_percent"] == pytest.approx(heart["true_lv_ef_percent"], abs=3)
    assert min(heart["lv_dice"], heart["rv_dice"], heart["myocardium_dice"]) > 0.9
    assert lungs["tre_mm"] < 0.5 < 8 < lungs["tre_before_mm"]
    assert report["liver"]["target_error_mm"] < 1.5 < 8 < report["liver"]["target_error_before_mm"]
    assert f"{lungs['tre_mm']:.2f} mm" in (tmp_path / "report.html").read_text()


def test_track_says_which_model_ran_and_can_write_playback(beating, tmp_path, capsys, monkeypatch):
    def run(words):
        stages = set()
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["heart", *words.split()], lambda stage, share: stages.add(stage))
        assert {"read", "write"} <= stages
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    upright = Grid.centred((0, 0, 35), (110, 110, 1), 1.6, [[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    saved(tmp_path / "ed.nrrd", beating.frame(0)[0])
    saved(tmp_path / "steep.nrrd", beating.view(upright, 0))
    run("shape ed.nrrd --out heart")
    assert "with the live model" in run("track heart ed.nrrd steep.nrrd --playback --out live")
    wall = np.array([[beating.radius + beating.wall / 2, 0, 15]])
    saved_points(tmp_path / "wall.csv", wall)
    saved(tmp_path / "es.nrrd", beating.frame(1)[0])
    assert "with the motion model" in run("track heart es.nrrd --targets wall.csv --out motion")
    (row,) = table(tmp_path / "motion" / "targets.csv")
    true = beating.move(wall, 0, 1)[0]
    assert (row["frame"], row["label"]) == ("0", "P0")
    assert np.linalg.norm([float(row[a]) for a in "lps"] - true) < np.linalg.norm(wall - true) / 2
    assert len(np.load(tmp_path / "live" / "playback.npz")["frames"]) == 2
    assert [(tmp_path / out / "frames").exists() for out in ("live", "motion")] == [False, True]
