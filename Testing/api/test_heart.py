"""A heart's arrays and reports, as a program gets them."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from old_files import unpack

from helpers import saved
from organmotion.api.frames import Frames
from organmotion.api.heart import Sample, analyse_cine, build_heart, load_heart
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.mesh import tet_volumes
from organmotion.io.image.itk import to_itk
from organmotion.io.images import write_cine
from organmotion.verdict import Verdict

LOST, ES = 9, 5


def itk(image):
    return to_itk(image.array, image.grid)


@pytest.fixture(scope="module")
def analysed(beating, tmp_path_factory):
    (cine, _), path = beating.cine(12), tmp_path_factory.mktemp("cine") / "cine.nrrd"
    cine.array[LOST] = 0
    write_cine(path, cine)
    return analyse_cine(path)


def test_the_arrays_give_the_measured_volumes(analysed):
    heart, frames = analysed
    assert frames.vertices.shape == (12, *heart.vertices.shape)
    cavity = heart.tetrahedra[heart.element_labels == 3]
    lv_ml = tet_volumes(frames.vertices[ES], cavity).sum() / 1000
    assert lv_ml == pytest.approx(frames.measures[ES]["lv_ml"], rel=1e-3)


def test_strain_by_element_averages_to_that_by_segment_and_in_the_report(analysed):
    heart, frames = analysed
    es, segments = heart.report["es_frame"], frames.element_segments
    by_element, by_segment = frames.strain_by_element(), frames.strain_by_segment()
    np.testing.assert_array_equal(segments > 0, heart.element_labels == 2)
    volumes = tet_volumes(frames.vertices[heart.report["ed_frame"]], heart.tetrahedra)
    for number, row in enumerate(heart.report["segments"][:16], 1):
        inside = segments == number
        told = [row["circumferential_strain_percent"], row["radial_strain_percent"]]
        mean = np.average(by_element[es, inside, :2], 0, volumes[inside])
        np.testing.assert_allclose(mean, told, atol=2)
        np.testing.assert_allclose(by_segment[es, number - 1, :2], told)
        assert frames.segment_names[number - 1] == row["name"]
    assert np.isnan(by_element[:, segments == 0]).all()
    for strains in (by_element[:, segments > 0], by_segment[:, :16]):
        assert np.isnan(strains[..., 2]).all()
        assert np.isnan(strains[LOST]).all()
        assert np.isfinite(np.delete(strains, LOST, axis=0)[..., :2]).all()


def test_a_known_stretch_is_every_elements_strain_unless_the_verdict_fails(analysed):
    motion = analysed[1]._motion
    rest = motion.heart.mesh.points.astype(float)
    motion = replace(motion, frames=[1.1 * rest], left_out=(), whole_beat=False)
    strains = Frames(motion, {}).strain_by_element()[0, analysed[0].element_labels == 2]
    np.testing.assert_allclose(strains[:, :2], 10, atol=0.01)
    failed = Frames(replace(motion, verdict=Verdict(("a reason",))), {})
    assert np.isnan(failed.strain_by_element()).all()
    assert np.isnan(failed.strain_by_segment()).all()


def test_points_go_where_the_tissue_does(analysed, beating):
    heart, frames = analysed
    wall = heart.vertices[heart.tetrahedra[heart.element_labels == 2][::50]].mean(axis=1)
    tracked, true = frames.track_points(wall), beating.move(wall, 0, 1)
    assert tracked.shape == (12, len(wall), 3)
    miss, motion = (np.linalg.norm(true - each, axis=1).mean() for each in (tracked[ES], wall))
    assert miss < 0.4 * motion
    np.testing.assert_allclose(
        frames.track_points(heart.vertices[:5]), frames.vertices[:, :5], atol=0.01
    )
    with pytest.raises(InputError, match=r"points: the point at index 1 is \d+ mm from"):
        frames.track_points([wall[0], (300, 0, 0)])
    for bad in ([1, 2, 3], [[0, 0, np.nan]], "wall"):
        with pytest.raises(InputError, match=r"points: must be \(n, 3\)"):
            frames.track_points(bad)


def test_observations_follow_each_other_with_a_signal_from_a_file(analysed, beating, tmp_path):
    (heart, _), (ed, es) = analysed, (beating.frame(n)[0].slice(5) for n in (0, 1))
    observed, wanted = [saved(tmp_path / "es.nrrd", es), itk(ed)], heart.report["lv_esv_ml"] + 3
    (tmp_path / "signal.csv").write_text(f"lv_ml,time_s\n{wanted},1\n,2\n")
    frames = heart.track(observed, signal=tmp_path / "signal.csv")
    assert [row["time_s"] for row in frames.measures] == [1, 2]
    assert frames.measures[0]["lv_ml"] == pytest.approx(wanted, rel=0.005)
    assert frames.measures[1]["lv_ml"] == pytest.approx(heart.report["lv_edv_ml"], rel=0.05)
    with pytest.raises(InputError, match=r"observation\[1\]: must be a 3D or 4D"):
        heart.track([itk(ed), es.array])
    with pytest.raises(InputError, match="must be a list of Sample"):
        heart.track(signal=[80.0])


def test_each_report_names_its_own_models(analysed, beating):
    heart, (image, labels) = analysed[0], beating.frame(0)
    upright = Grid.centred((0, 0, 35), (110, 110, 1), 1.6, [[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    steep = heart.track([itk(image.slice(5)), itk(beating.view(upright, 0))])
    for model, frames in (("live", steep), ("motion", heart.track(signal=[Sample(phase=0.2)]))):
        assert frames.report["tracking_model"] == model
        assert set(frames.report["settings"]["model_sha256"]) == {
            "shape",
            "anatomy",
            "quality",
            model,
        }
    drawn = build_heart(itk(image), itk(labels))
    assert set(drawn.report["settings"]["model_sha256"]) == {"anatomy", "quality"}


def test_a_saved_heart_keeps_its_report_and_is_measured_again_without_it(analysed, tmp_path):
    heart = analysed[0]
    heart.save(tmp_path / "first")
    load_heart(tmp_path / "first").save(tmp_path / "second")
    assert load_heart(tmp_path / "second").report.items() >= heart.report.items()
    stored = tmp_path / "second" / "report.json"
    for spoil in (lambda: stored.write_text("{"), stored.unlink):
        spoil()
        report = load_heart(tmp_path / "second").report
        assert (report["verdict"], report["longitudinal_strain_percent"]) == ("passed", None)
        for key in ("lv_ef_percent", "lv_mass_g", "radial_strain_percent"):
            assert report[key] == pytest.approx(heart.report[key], rel=1e-3)


def test_a_report_of_0_2_0_gets_a_verdict_and_loses_its_longitudinal_strain(tmp_path):
    unpack(tmp_path)
    then = json.loads((tmp_path / "cine" / "report.json").read_text())
    report = load_heart(tmp_path / "cine").report
    assert (report["verdict"], report["lv_ef_percent"]) == ("passed", then["lv_ef_percent"])
    assert then["longitudinal_strain_percent"] < 0
    assert report["longitudinal_strain_percent"] is None
    assert "only its shape is checked" in report["warnings"][-1]


def test_a_failed_heart_of_0_2_0_shows_no_measures(beating, tmp_path):
    unpack(tmp_path)
    image = beating.frame(0)[0]
    grid = replace(image.grid, size=(*image.grid.size[:2], len(image.array) - 6))
    short = to_itk(image.array[6:], replace(grid, origin=image.grid.slice(6).origin))
    build_heart(short).save(folder := tmp_path / "short")
    record = json.loads((folder / "heart.json").read_text())
    del record["reasons"]
    (folder / "heart.json").write_text(json.dumps(record))
    shutil.copy(tmp_path / "shape" / "report.json", folder)
    report = load_heart(folder).report
    assert (report["verdict"], report["lv_ml"]) == ("failed", None)
