import pytest

from helpers import blobs, saved, table
from organmotion.cli.app import main


def test_a_turned_patient_is_a_doubt_in_the_summary(tmp_path):
    places, size = [(-55, 0, 0), (55, 0, 0)], [(22, 26, 45)] * 2
    saved(tmp_path / "a.nrrd", blobs(places, size))
    saved(tmp_path / "b.nrrd", blobs(places[::-1], size))
    (tmp_path / "pairs.csv").write_text("fixed,moving\na.nrrd,b.nrrd\n")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["batch", "register", str(tmp_path / "pairs.csv"), "--out", str(tmp_path / "out")])
    (row,) = table(tmp_path / "out" / "summary.csv")
    assert (row["verdict"], float(row["turn_degrees"])) == ("passed", pytest.approx(180, abs=5))
    assert row["doubts"].startswith("the patient is turned by 1")
    assert "the patient is turned" in (tmp_path / "out" / "report.html").read_text()
