import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from organmotion.errors import InputError
from organmotion.io.text.signals import Sample, read_signal

CLEAN = [Sample(lv_ml=120.5, time_s=0), Sample(lv_ml=80, phase=0.25, time_s=0.2)]


def read(tmp_path, text):
    (tmp_path / "signal.csv").write_bytes(text.encode())
    return read_signal(tmp_path / "signal.csv")


@pytest.mark.parametrize(
    "text",
    [
        "time_s,lv_ml,phase\n0,120.5,\n0.2,80,0.25\n",
        "\ufeffTime (s);LV (ml);Phase\r\n0;120,5;\r\n0,2;80;0,25\r\n;;\r\n",
        "Echo, bed 2\n\nphase\tnote\t lv_ml \ttime_s\n\ta\t120.5\t0\n# moved\n.25\tb\t80\t2e-1",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == CLEAN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("volume\n120\n", "no header line"),
        ("lv_ml\n", "no rows"),
        ("lv_ml\n120\n80 ml\n", "line 3: lv_ml should be a number"),
        ("lv_ml\nnan\n", "should be a number"),
        ("lv_ml\n#N/A\n", "should be a number"),
        ("lv_ml\n120,5\n", "decimals commas"),
        ("lv_ml\n0\n", "above 0"),
        ("phase\n40\n", "from 0 to 1"),
        ("lv_ml,lv_ml\n1,2\n", "twice"),
        ("frame,lv_ml\n0,100\nMean,100\n", "'Mean' row"),
        ("time_s,phase\n1,0\n1,0.5\n", "must rise"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(alphabet='0123456789.,;\t\n"#e-', max_size=40))
def test_any_rows_give_valid_samples_or_a_plain_error(tmp_path_factory, rows):
    try:
        samples = read(tmp_path_factory.getbasetemp(), f"lv_ml,phase\n{rows}")
    except InputError as error:
        assert "signal.csv" in str(error)
    else:
        assert all(s.lv_ml is None or s.lv_ml > 0 for s in samples)
