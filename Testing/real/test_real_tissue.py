"""True shapes, tagged MRI and long-axis cines. No model was trained on these hearts."""

import tarfile

import numpy as np
import pytest

from helpers import succeeds, table
from organmotion.api.heart import analyse_cine, build_heart
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.building.build import build
from organmotion.heart.measures.metrics import surface_distances
from organmotion.io.image.itk import to_itk
from organmotion.io.images import read_cine, read_image
from organmotion.meshing.carried_points import CarriedPoints
from organmotion.training.anatomy.true_hearts import short_axes


def test_thick_slices_give_the_true_shapes(data, networks):
    errors = []
    for number in (3, 9, 15):
        whole = read_image(data / "cardiac" / "whole_hearts" / f"heart{number:02d}.nii.gz")
        truth = Image(whole.array * (whole.array <= 3), whole.grid)
        axes, centre = short_axes(truth), truth.points_where(truth.array == 3).mean(axis=0)
        for offset in (0, 5):
            stack = truth.nearest(
                Grid.centred(centre + offset * axes[:, 2], (140, 140, 16), (1.5, 1.5, 10), axes)
            )
            distances = surface_distances(
                build(("scan", stack), ("labels", stack), networks).organ.mesh, truth
            )
            errors.append([distances.mean(), np.percentile(distances, 99, axis=1).mean()])
    mean, worst = np.mean(errors, axis=0)
    assert mean < 0.55
    assert worst < 3


def test_tissue_goes_where_tagging_shows(data):
    _, frames = analyse_cine(data / "cardiac" / "cmac" / "cine.nii.gz")
    rows = table(data / "cardiac" / "cmac" / "landmarks.csv")
    ed, es = (
        np.array([[float(r[a]) for a in "lps"] for r in rows if r["tag_frame"] == n])
        for n in ("0", "10")
    )
    carried = CarriedPoints(ed, frames.vertices[0]).at(frames.vertices[frames.report["es_frame"]])
    assert np.linalg.norm(carried - es, axis=1).mean() < 4


@pytest.fixture(scope="module")
def study(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bivme")
    with tarfile.open(data / "cardiac" / "bivme" / "patient1_dicom.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_a_studys_long_axis_views_are_used_unasked(study, tmp_path):
    """Its hinge points give a strain of -16.9%, a MAPSE of 13 mm and a TAPSE of 29.6."""
    report = succeeds("heart", "cine", study, out=tmp_path)
    assert (report["long_axis_views"], report["input_notes"]) == (5, [])
    assert report["longitudinal_strain_percent"] == pytest.approx(-16.9, abs=2.5)
    assert report["mapse_mm"] == pytest.approx(13, abs=3.5)
    assert report["tapse_mm"] == pytest.approx(29.6, abs=4)
    rings = table(tmp_path / "segments.csv")[:12]
    assert max(float(row["circumferential_strain_percent"]) for row in rings) < -5
    assert "MAPSE is" in (tmp_path / "report.html").read_text()


def test_one_four_chamber_cine_moves_the_ring(study):
    """Its two hinge points descend 17.8 mm."""
    stack, view = read_cine(study), next(study.rglob("Se6"))
    heart = build_heart(to_itk(stack.array[0], stack.grid))
    report = heart.track(view).report
    assert (report["frames_left_out"], report["mapse_mm"]) == ([], pytest.approx(17.8, abs=2.5))
