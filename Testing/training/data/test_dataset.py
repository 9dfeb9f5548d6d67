import numpy as np
import pytest
from scipy import stats

from helpers import carried, reordered, saved
from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.io.data_sets.acdc import acdc_frames
from organmotion.io.images import read_image
from organmotion.progress import Progress
from organmotion.training.data.dataset import Dataset
from organmotion.training.evaluation import statistics


@pytest.fixture
def scans(sample):
    """ED and then ES, as image and labels, for each of three patients."""
    folders = sorted((sample / "patients").iterdir())[:3]
    return [[tuple(map(read_image, files)) for files in acdc_frames(folder)] for folder in folders]


def test_acdc_is_split_by_patient_number(sample):
    assert list(Dataset(sample / "patients", Progress()).splits.values()) == [
        "train",
        "validation",
        "train",
        "train",
        "test",
    ]


@pytest.mark.parametrize("channel", ["_0000", ""])
def test_nnunet_and_decathlon_hearts_are_grouped_ordered_and_renumbered(scans, tmp_path, channel):
    for folder in ("imagesTr", "labelsTr"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "._case.nii.gz").write_text("macOS")
    for name, (image, labels) in zip(("case_frame09", "case_frame01"), scans[0], strict=True):
        saved(tmp_path / "imagesTr" / f"{name}{channel}.nii.gz", image)
        swapped = Image(np.uint8([0, 3, 2, 1])[labels.array], labels.grid)
        saved(tmp_path / "labelsTr" / f"{name}.nii.gz", reordered(swapped, (0, 1, 2), (1, 0, 0)))
    (patient,) = Dataset(tmp_path, Progress(), beat=True).patients("train")
    for ours, (_, labels) in zip(patient.labels, scans[0], strict=True):
        np.testing.assert_array_equal(ours.array, labels.array)


def test_every_problem_is_listed_at_once(scans, tmp_path):
    (image, labels), (other, other_labels), (third, third_labels) = (each[0] for each in scans)
    files = {
        "a": image,
        "a_gt": labels,
        "copy": reordered(image, (1, 0, 2), (1, 0, 0)),
        "b": other,
        "c": third,
    }
    files |= {"b_gt": other_labels, "moved": carried(third_labels, np.eye(3), 30)}
    files |= {"no_rv": Image(third_labels.array * (third_labels.array > 1), third.grid)}
    for name, each in files.items():
        saved(tmp_path / f"{name}.nrrd", each)
    rows = [
        "1;a.nrrd;a_gt.nrrd;Train",
        "2;copy.nrrd;a_gt.nrrd;test",
        "3;b.nrrd;b_gt.nrrd;train",
        "3;b.nrrd;b_gt.nrrd;val",
        "4;missing.nrrd;b_gt.nrrd;",
        "5;c.nrrd;moved.nrrd;",
        "6;c.nrrd;c.nrrd;",
        "7;c.nrrd;no_rv.nrrd;",
        "8;c.nrrd;;",
        "9;c.nrrd;moved.nrrd;hold-out",
    ]
    (tmp_path / "all.csv").write_text("\r\n".join(["\ufeffPatient ID;Image;Label;Split", *rows]))
    with pytest.raises(InputError) as caught:
        Dataset(tmp_path / "all.csv", Progress())
    causes = ["same scan as", "in train and validation", "no such file", "puts it elsewhere"]
    causes += ["not a mask", "should hold an RV", "line 10: needs both", "'hold-out'"]
    assert [cause for cause in causes if cause not in str(caught.value)] == []
    assert "has 8 problems" in str(caught.value)


def test_summaries_agree_with_scipy():
    ours, theirs = np.random.default_rng(0).normal([[1.0], [1.4]], 0.5, (2, 15))
    rows, baseline = (
        [{"case": "", "x": x, "true_x": 1.0} for x in each] for each in (ours, theirs)
    )
    for row, test in (
        (statistics.summary(rows)[0], stats.ttest_1samp(ours, 0)),
        (statistics.comparison(rows, baseline)[0], stats.ttest_rel(ours, theirs)),
    ):
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(test.confidence_interval())
    (plot,) = statistics.agreements(rows)
    assert plot["high"] == pytest.approx(ours.mean() - 1 + 1.96 * ours.std(ddof=1))
