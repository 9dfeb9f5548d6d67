"""A heart that fails its verdict, among others that pass."""

import json
from dataclasses import replace

import pytest

from helpers import saved, table
from organmotion.cli.app import main
from organmotion.geometry.image import Image


def test_a_failed_heart_has_no_numbers_and_fails_the_batch_each_time(beating, tmp_path):
    image, data, out = beating.frame(0)[0], tmp_path / "data", tmp_path / "out"
    grid, array = image.grid, image.array[6:]
    data.mkdir()
    saved(data / "complete.nrrd", image)
    short = replace(grid, size=array.shape[::-1], origin=grid.slice(6).origin)
    saved(data / "short.nrrd", Image(array, short))
    for status in ("done", "unchanged"):
        with pytest.raises(SystemExit, match=r"^3$"):
            main(["batch", "shape", str(data), "--workers", "1", "--out", str(out)])
        good, bad = table(out / "summary.csv")
        assert (bad["status"], bad["verdict"], bad["lv_ml"]) == (status, "failed", "")
        assert "short of the base" in bad["doubts"]
        assert float(good["lv_ml"]) == pytest.approx(beating.volumes_ml(0)[3], rel=0.1)
        assert json.loads((out / "report.json").read_text())["failed"] == 1
        page = (out / "report.html").read_text()
        assert page.index("short of the base") < page.index("complete/")
        assert "None" not in page
