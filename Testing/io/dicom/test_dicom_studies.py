"""Studies as scanners, archives and anonymisers leave them."""

import re
from itertools import count

import numpy as np
import pydicom
import pytest
from pydicom import uid

from organmotion.api.images import as_cine
from organmotion.errors import InputError, SeveralSeriesError
from organmotion.io.images import read_cine, read_image, read_labels

SLICES, FRAMES, BEAT_MS = 6, 10, 800
ACROSS, DOWN = np.array([0.6, 0.8, 0]), np.array([0, 0, -1.0])
NORMAL = np.cross(ACROSS, DOWN)
STILL = {"frames": [0]}


def truth(points, phase):
    """Linear in space, so that interpolation is exact."""
    return 2000 + points @ (2 * ACROSS + 4 * DOWN + 5 * NORMAL) + 1000 * phase


class Study:
    def __init__(self, folder):
        self.folder, self.paths, self._numbers = folder, {}, count(1)

    def image(self, z, phase, series=1, shape=(8, 6), mm=2, axes=(ACROSS, DOWN), **fields):
        shift, value = fields.pop("shift", 0), fields.pop("value", lambda pixels: pixels)
        steps = mm * np.array(axes[::-1])
        origin = 8 * z * NORMAL + shift - (np.array(shape) - 1) / 2 @ steps
        pixels = value(
            np.rint(truth(origin + np.moveaxis(np.indices(shape), 0, -1) @ steps, phase))
        )
        dataset, number = pydicom.Dataset(), next(self._numbers)
        dataset.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16)
        dataset.SOPClassUID, dataset.PatientName = uid.MRImageStorage, "Secret"
        dataset.SeriesInstanceUID, dataset.SeriesNumber = f"1.2.{series}", series
        dataset.ImageOrientationPatient = [*axes[0], *axes[1]]
        dataset.ImagePositionPatient = origin.round(4).tolist()
        dataset.PixelSpacing, dataset.SliceThickness = [mm, mm], 8
        dataset.TriggerTime, dataset.InstanceNumber = round(BEAT_MS * phase, 2), number
        dataset.SeriesDescription = "Secret"
        dataset.update(fields)
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.preamble = bytes(128)
        path = self.paths[z, phase] = self.folder / f"Secret{number * 7919 % 1009}"
        dataset.save_as(path)

    def add(self, slices=range(SLICES), frames=range(FRAMES), of=FRAMES, **fields):
        """A field may be a function of the slice and the frame."""
        for z in slices:
            for t in frames:
                own = {k: v(z, t) if callable(v) and k != "value" else v for k, v in fields.items()}
                self.image(z, t / of, **own)

    def read(self, *said, used=None):
        """Each note is one of `said`, and every image is `used` or in a note."""
        cine = read_cine(self.folder)
        assert len(cine.notes) == len(said), cine.notes
        assert all(re.search(*pair) for pair in zip(said, cine.notes, strict=True)), cine.notes
        assert "Secret" not in str(cine.notes)
        left_out = sum(map(int, re.findall(r"Left out (\d+)", str(cine.notes))))
        used = used or len(cine) * cine.grid.size[2]
        assert used + left_out == len([*self.folder.iterdir()])
        return cine


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def errors(cine):
    phases = np.arange(len(cine)) / FRAMES
    return np.abs(cine.array - truth(cine.grid.points(), phases[:, None, None, None]))


def assert_right(cine, frames=FRAMES, inner=np.s_[:]):
    assert cine.array.shape[:2] == (frames, SLICES)
    assert errors(cine)[inner].max() <= 0.6


def own_series(z, t):
    return 10 + z


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"series": own_series},
        {"series": lambda z, t: 1 + z % 3},
        {"series": lambda z, t: 1 + z % 2},
        {"series": lambda z, t: 1 + z // 3},
        {"SOPInstanceUID": ""},
        {"SOPInstanceUID": "1.2", "InstanceNumber": None},
        {"SeriesInstanceUID": lambda z, t: f"1.3.{z}.{t}"},
        {"series": lambda z, t: 1 + FRAMES * z + t},
        {"InstanceNumber": lambda z, t: (t + 4) % FRAMES},
        {"InstanceNumber": lambda z, t: [3, 9, 0, 5, 1, 8, 7, 2, 6, 4][t]},
        {"InstanceNumber": lambda z, t: t // 2 + 5 * (t % 2)},
        {"TriggerTime": None},
        {"ImageType": lambda z, t: ["ORIGINAL", "PRIMARY", *["ADD"] * (z < 3)]},
    ],
)
def test_a_whole_cine_needs_no_note_however_it_is_numbered(study, fields):
    study.add(**fields)
    assert_right(study.read())


@pytest.mark.parametrize("series", [1, own_series])
@pytest.mark.parametrize(
    "odd", [{"shape": (6, 6)}, {"shape": (16, 12), "mm": 1}, {"axes": (DOWN, ACROSS)}]
)
def test_slices_of_another_matrix_belong_to_the_stack(study, series, odd):
    study.add(range(1, 5), series=series)
    study.add([0, 5], series=series, **odd)
    cine = study.read("Resampled . slices")
    inner = np.abs((cine.grid.points() - cine.grid.centre) @ np.stack([ACROSS, DOWN], 1)) < 5.1
    assert_right(cine, inner=np.s_[:, inner.all(axis=-1)])


def test_a_tilted_stack_is_put_straight_and_loses_nothing(study):
    study.add(**STILL, shape=(20, 6), shift=lambda z, t: 2.5 * z * DOWN)
    cine = study.read("tilted gantry")
    depth = cine.grid.points() @ DOWN - 2.5 * np.arange(SLICES)[:, None, None]
    assert (np.sum(np.abs(depth) <= 19.01, axis=1) >= 19).all()
    assert_right(cine, 1, np.s_[:, np.abs(depth) <= 19])


@pytest.mark.parametrize(
    ("slices", "gap"), [((0, 1, 3, 4, 5), 16), ((0, 1, 3, 5), 16), ((0, 1, 4, 5), 24)]
)
def test_missing_slices_are_interpolated(study, slices, gap):
    study.add(slices, **STILL)
    cine = study.read(f"Interpolated {6 - len(slices)} of 6 .* {gap}.0 mm", used=len(slices))
    assert_right(cine, 1)
    assert read_image(study.folder).notes == as_cine(study.folder, "").notes == cine.notes


@pytest.mark.parametrize(
    ("slices", "tilt", "said"),
    [
        (range(SLICES), 2.5, ["tilted gantry"]),
        ((0, 1, 3, 4, 5), 0, ["Interpolated"]),
        ((0, 0.9, 2.2, 3, 4.3, 5), 1.3, ["tilted gantry", "Interpolated"]),
    ],
)
def test_a_label_map_is_resampled_without_blending(study, slices, tilt, said):
    def bands(values):
        return np.array([0, 3, 8])[np.digitize(values, [2020, 2085])]

    study.add(slices, **STILL, shape=(20, 6), shift=lambda z, t: tilt * z * DOWN, value=bands)
    study.read(*said, "nearest label", used=len(slices))
    labels = read_labels(study.folder)
    assert np.unique(labels.array).tolist() == [0, 3, 8]
    points = labels.grid.points()
    scanned = np.abs(points @ DOWN - tilt * (points @ NORMAL) / 8) < 18
    assert np.mean((labels.array == bands(truth(points, 0)))[scanned]) > 0.85


def test_slices_at_any_heights_are_resampled(study):
    study.add((0, 0.9, 2.2, 3, 4.3, 5), **STILL)
    assert errors(study.read("Interpolated", used=6)).max() <= 0.6


def test_a_wide_gap_is_refused(study):
    study.add((0, 1, 2, 8, 9), **STILL)
    with pytest.raises(InputError, match="gap of 48 mm"):
        read_cine(study.folder)


def test_labels_keep_their_notes(study):
    study.add(**STILL, value=np.ones_like)
    study.image(0, 0, 2, axes=(ACROSS, NORMAL))
    assert "other directions" in read_labels(study.folder).notes[0]


@pytest.mark.parametrize("series", [1, 2])
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"EchoNumbers": 2}, "later echoes"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "R"]}, "real parts"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "I_FFE", "I", "FFE"]}, "imaginary parts"),
        ({"ComplexImageComponent": "PHASE"}, "phase images"),
    ],
)
def test_other_echoes_and_parts_are_left_out(study, series, fields, reason):
    study.add(range(SLICES))
    study.add(series=series, value=np.zeros_like, **fields)
    assert_right(study.read(f"60 images of series {series}: {reason}"))


def test_an_echo_is_known_by_its_time_alone(study):
    study.add(EchoTime=1.5)
    study.add(EchoTime=3.5, value=np.zeros_like)
    assert_right(study.read("later echoes"))


@pytest.mark.parametrize("late_ms", [0, 17])
def test_of_several_beats_the_last_whole_one_is_taken(study, late_ms):
    for z in range(SLICES):
        study.add([z], value=np.zeros_like, TriggerTime=lambda z, t: 80 * t + late_ms)
        study.add([z])
        study.add([z], range(3), value=np.zeros_like)
    cine = study.read("78 images of series 1: other beats")
    assert_right(cine)
    np.testing.assert_allclose(np.diff(cine.times_s), 0.08)


def test_a_lone_slice_keeps_its_beats_in_order(study):
    study.add([0], range(2 * FRAMES), TriggerTime=lambda z, t: 80 * (t % FRAMES))
    cine = study.read()
    assert len(cine) == 2 * FRAMES
    assert errors(cine).max() <= 0.6


@pytest.mark.parametrize("frames", [FRAMES, 1])
@pytest.mark.parametrize(("first", "again"), [(1, 1), (1, 30), (own_series, 30)])
def test_of_a_repeated_slice_the_later_is_taken(study, first, again, frames):
    study.add([2], range(frames), series=first, value=np.zeros_like)
    study.add([0, 1, 3, 4, 5], range(frames), series=first)
    study.add([2], range(frames), series=again)
    assert_right(study.read(f"Left out {frames} image.* (repeats|more than once)"), frames)


def test_a_repeat_that_was_broken_off_is_not_taken(study):
    study.add(series=own_series)
    study.add([2], range(4), series=30, value=np.zeros_like)
    assert_right(study.read("4 images of series 30"))


@pytest.mark.parametrize("series", [1, own_series])
@pytest.mark.parametrize("later", [30, lambda z, t: 30 + z])
def test_everything_else_in_a_study_is_accounted_for(study, series, later):
    study.add(series=series)
    study.add(frames=[7], series=later, value=np.zeros_like)
    study.add([0], series=40, axes=(ACROSS, NORMAL))
    study.add([2], range(8), series=41, ScanningSequence=["GR", "IR"])
    study.add([40], series=42)
    study.image(0, 0, 43, ImagePositionPatient=None)
    study.image(0, 0, 44, StudyInstanceUID="1.9")
    notes = read_cine(study.folder).notes
    for words in (
        "6 images of series 30.*: single images",
        "10 images of series 40: .*long-axis",
        "18 images of series 41, 42: other scans",
        "1 image of series 43: .*no place",
        "1 image of series 44: .*another study",
    ):
        assert sum(bool(re.search(words, note)) for note in notes) == 1, notes
    assert_right(study.read(*map(re.escape, notes)))


@pytest.mark.parametrize("lost", [0, 4, 9])
def test_a_slice_that_lacks_a_frame_is_placed_by_trigger_time(study, lost):
    study.add([0, 1, 3, 4, 5])
    study.add([2], [t for t in range(FRAMES) if t != lost], TriggerTime=lambda z, t: 82 * t)
    cine = study.read("1 slice of series 1 had 9 frames instead of 10", used=59)
    assert_right(cine, inner=np.arange(FRAMES) != lost)
    assert cine.array[lost, 2, 0, 0] in cine.array[[lost - 1, (lost + 1) % FRAMES], 2, 0, 0]


@pytest.mark.parametrize("frames", [8, 15])
def test_slices_with_unequal_numbers_of_frames_are_matched_by_phase(study, frames):
    study.add(range(4), series=own_series)
    study.add([4, 5], range(frames), of=frames, series=own_series)
    said = ["2 slices of series 14, 15 had"] + ["10 images .* between the phases"] * (frames > 10)
    cine = study.read(*said, used=40 + 2 * min(frames, 10))
    assert cine.array.shape[:2] == (FRAMES, SLICES)
    assert errors(cine).max() <= 1000 * 0.5 / frames + 1


def test_a_slice_with_half_a_beat_is_left_out(study):
    study.add([0, 1, 3, 4, 5])
    study.add([2], range(5))
    assert_right(study.read("Interpolated 1", "5 images .* part of the cycle", used=50))


@pytest.mark.parametrize(
    "fields",
    [
        {"series": lambda z, t: 1 + t},
        {"series": lambda z, t: 20 - t, "SeriesDescription": lambda z, t: f"Gated, {10 * t}.0%"},
        {"series": lambda z, t: 20 - t, "NominalPercentageOfRespiratoryPhase": lambda z, t: 10 * t},
        {
            "series": lambda z, t: 20 - t,
            "SeriesDescription": lambda z, t: f"{20 * t}% In" if t < 6 else f"{200 - 20 * t}% Ex",
        },
    ],
)
def test_a_4d_ct_with_a_series_a_phase_is_one_cine(study, fields):
    study.add(Modality="CT", TriggerTime=None, **fields)
    assert_right(study.read("Joined 10 volumes"))
    with pytest.raises(SeveralSeriesError) as caught:
        read_image(study.folder)
    assert len(caught.value.choices) == FRAMES
    assert read_image(study.folder.with_name(f"{study.folder.name}#2")).grid.size[2] == SLICES


def test_a_phase_that_lacks_a_slice_moves_no_other(study):
    ct = {"Modality": "CT", "TriggerTime": None, "series": lambda z, t: 1 + t, "InstanceNumber": 1}
    study.add([0, 1, 3, 4, 5], **ct)
    study.add([2], [0, 1, 2, 3, 5, 6, 7, 8, 9], **ct)
    assert_right(study.read("Joined 10", "had 9 frames", used=59), inner=np.arange(FRAMES) != 4)


def test_the_average_of_a_4d_ct_is_no_phase(study):
    ct = {"Modality": "CT", "TriggerTime": None}
    study.add(series=lambda z, t: 1 + t, SeriesDescription=lambda z, t: f"{10 * t}%", **ct)
    study.add(**STILL, series=30, SeriesDescription="Average 0% - 90%", **ct)
    assert_right(study.read("Joined 10", "6 images of series 30"))


@pytest.mark.parametrize("slices", [range(SLICES), np.arange(0, 5.1, 0.5)])
def test_two_reconstructions_stay_apart(study, slices):
    study.add(**STILL, Modality="CT")
    study.add(slices, **STILL, series=2, Modality="CT")
    with pytest.raises(SeveralSeriesError):
        read_cine(study.folder)


@pytest.mark.parametrize("compressed", [False, True])
def test_monochrome1_is_inverted(study, compressed):
    study.add(**STILL, PhotometricInterpretation="MONOCHROME1", value=lambda pixels: 4095 - pixels)
    for path in study.paths.values() if compressed else ():
        dataset = pydicom.dcmread(path)
        dataset.compress(uid.RLELossless)
        dataset.save_as(path)
    cine = study.read()
    expected = truth(cine.grid.points(), 0)
    np.testing.assert_allclose(cine.array[0], expected - expected.min(), atol=1)


@pytest.mark.parametrize("form", ["implicit", "explicit", "deflated", "no preamble"])
def test_every_plain_encoding_is_read(study, form):
    study.add(**STILL)
    for path in study.paths.values():
        dataset = pydicom.dcmread(path)
        dataset.preamble = dataset.preamble if form == "deflated" else None
        if form == "deflated":
            dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
        elif form != "no preamble":
            dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.save_as(path, implicit_vr=form == "implicit", little_endian=True)
    assert_right(study.read(), 1)
    assert read_image(path).grid.size == (6, 8, 1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda whole: whole[:-20],
        lambda whole: whole[:400],
        lambda whole: whole[:132] + bytes(range(256)),
        lambda whole: whole.replace(b"0.6\\0.8", b"0.6\\x.y"),
    ],
)
def test_one_malformed_file_is_left_out(study, spoil):
    study.add(**STILL)
    path = study.paths[2, 0]
    path.write_bytes(spoil(path.read_bytes()))
    assert_right(study.read("Interpolated 1 of 6", "truncated or damaged", used=5), 1)
    with pytest.raises(InputError, match="truncated or damaged"):
        read_cine(path)


def test_a_stack_that_is_mostly_damaged_is_refused(study):
    study.add(**STILL)
    for path in [*study.paths.values()][:3]:
        path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged in 3 images"):
        read_cine(study.folder)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "Siemens mosaics"),
        ({"Modality": "RTDOSE"}, "radiotherapy doses"),
        ({"PhotometricInterpretation": "RGB"}, "colour"),
        ({"PixelSpacing": [0, 0]}, "impossible"),
    ],
)
def test_what_cannot_be_read_is_named(study, fields, cause):
    study.add(**STILL, **fields)
    with pytest.raises(InputError, match=cause) as caught:
        read_cine(study.folder)
    assert "damaged" not in str(caught.value)
