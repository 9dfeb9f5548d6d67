"""The manual trains and scores a heart model from Python; these are the other ways in."""

from importlib.resources import files

import pytest

from helpers import saved, two_abdomens
from organmotion.api.training import evaluate, train
from organmotion.errors import InputError


def test_label_maps_are_scored_in_both_orders(tmp_path):
    maps = [saved(tmp_path / f"{n}.nrrd", image) for n, image in enumerate(two_abdomens())]
    report = evaluate("organs", maps, tmp_path / "out", intensities=False)
    assert (report["cases"], report["failed"]) == (2, 0)
    assert report["mean"]["dice"] > 0.85


@pytest.mark.parametrize(
    ("call", "kind", "data", "options", "words"),
    [
        (train, "liver", "a", {}, "no kind of model 'liver'"),
        (train, "shape", [], {}, "at least one"),
        (train, "shape", ["a", "b"], {}, "one folder or manifest"),
        (train, "shape", "a", {"effort": float("nan")}, "effort"),
        (train, "shape", "a", {"models": "mine"}, "builds on no other"),
        (train, "registration", "a", {"method": "optimise"}, "no trained method"),
        (evaluate, "shape", "a", {}, "no task 'shape'"),
        (evaluate, "heart", "a", {"split": "val"}, "no split 'val'"),
        (evaluate, "heart", ["a", "b"], {}, "one folder or manifest"),
    ],
)
def test_a_wrong_choice_is_named_and_writes_nothing(tmp_path, call, kind, data, options, words):
    with pytest.raises(InputError, match=words):
        call(kind, data, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_the_package_says_that_it_is_typed():
    assert files("organmotion").joinpath("py.typed").is_file()
