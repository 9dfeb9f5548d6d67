"""The placed 2D frames in DICOM files. Their headers serve only to sort them."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pydicom

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid, cross
from organmotion.io.dicom.files import UNREADABLE, PixelFile, read_header
from organmotion.io.files import starts_as_dicom
from organmotion.io.limits import check_size

_GEOMETRY = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
_PHASES = ("NominalPercentageOfCardiacPhase", "NominalPercentageOfRespiratoryPhase")
_PERCENT = re.compile(r"(\d+(?:\.\d+)?) ?%\s*(In\b|Ex\b)?")
_GE_PARTS = {1: "P", 2: "R", 3: "I"}
_ROLES = {
    "phase images": {"P", "PHASE", "PHASE MAP", "VELOCITY MAP"},
    "real parts": {"R", "REAL"},
    "imaginary parts": {"I", "IMAGINARY"},
    "scouts": {"LOCALIZER"},
}
_NOT_SCANS = {"RTDOSE": "radiotherapy doses", "SEG": "DICOM segmentations"}
_SAME_ECHO_MS = 0.3


class FrameKind(NamedTuple):
    """What the frames of one stack share. `role` names those that only go with another image."""

    study: str
    modality: str
    contrast: str
    role: str
    echo: int


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2D DICOM image, placed in space and time.

    `layout` is rows, columns, the two pixel spacings and the six cosines.

    `phase` is a place in the cycle that the header states, in any unit. `acquired` sorts frames
    from early to late. `series` is a UID, and the words that tell one series' kinds of image apart.
    Numbers that the header lacks are 0, but for `phase`.
    """

    file: PixelFile
    number: int
    position: Array
    layout: Array
    thickness: float
    trigger_s: float
    beat_s: float
    echo_ms: float
    phase: float | None
    instance: int
    acquired: tuple[str, ...]
    kind: FrameKind
    series: tuple[str, tuple[str, ...]]
    series_number: int
    scaling: tuple[float, float]
    inverted: bool

    @cached_property
    def place(self) -> bytes:
        """Equal for frames whose pixels coincide."""
        return self.layout.tobytes() + self.position.tobytes()

    @cached_property
    def grid(self) -> Grid:
        rows, columns, down_mm, across_mm = self.layout[:4]
        across, down = self.layout[4:].reshape(2, 3)
        direction = np.stack([across, down, cross(across, down)], axis=1)
        spacing = np.array([across_mm, down_mm, self.thickness or 1])
        return Grid((columns, rows, 1), spacing, self.position, direction)


@dataclass
class Contents:
    """The frames that a DICOM folder holds.

    `unusable` has a series number for each image that gave no frame, by reason."""

    frames: list[Frame] = field(default_factory=list)
    unusable: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    damaged: int = 0


def _number(fields: Any, *names: str) -> float | None:
    """The first that is given. A field that holds no number is as good as absent."""
    for name in names:
        try:
            if name in fields and np.isfinite(value := float(fields.get(name))):
                return value
        except (TypeError, ValueError):
            continue
    return None


def _text(fields: Any, name: str) -> str:
    return str(fields.get(name) or "") if name in fields else ""


def _fields_by_frame(dataset: pydicom.Dataset, count: int) -> list[Any]:
    """An enhanced file keeps each frame's fields in groups: some shared, and some its own.

    A plain file may hold such groups too, with nothing in them. Philips adds a private one, with
    a position that is half a voxel off.
    """
    if count == 1 and dataset.get("ImagePositionPatient"):
        return [dataset]

    def flattened(groups: Any) -> dict[str, Any]:
        public = (groups[tag] for tag in groups.keys() if not tag.is_private)  # noqa: SIM118
        items = (group.value[0] for group in public if group.VR == "SQ" and len(group.value))
        return {field.keyword: field.value for item in items for field in item}

    shared = flattened((dataset.get("SharedFunctionalGroupsSequence") or [{}])[0])
    own = dataset.get("PerFrameFunctionalGroupsSequence") or [{}] * count
    return [shared | flattened(groups) for groups in own]


def _stated_phase(dataset: pydicom.Dataset, fields: Any) -> float | None:
    """CT scanners write it into the description: `Gated, 40.0%`, or `25% In` and `75% Ex`."""
    if (phase := _number(fields, *_PHASES)) is not None:
        return phase
    for name in ("SeriesDescription", "ImageComments") if dataset.get("Modality") != "MR" else ():
        if len(found := _PERCENT.findall(_text(dataset, name))) == 1:
            percent, way = found[0]
            return 200 - float(percent) if way == "Ex" else float(percent)
    return _number(fields, "TemporalPositionIndex", "TemporalPositionIdentifier")


def _image_type(dataset: pydicom.Dataset, fields: Any) -> tuple[str, ...]:
    words = fields.get("FrameType") or dataset.get("ImageType") or ()
    part = _text(fields, "ComplexImageComponent")
    if (0x0043, 0x102F) in dataset and _text(dataset, "Manufacturer").startswith("GE"):
        code = dataset[0x0043, 0x102F].value
        code = code[0] if isinstance(code, bytes) else code
        part = _GE_PARTS.get(code, part) if dataset.get("Modality") == "MR" else part
    return (*([words] if isinstance(words, str) else words), part)


def _kind(dataset: pydicom.Dataset, fields: Any, image_type: tuple[str, ...]) -> FrameKind:
    # Siemens puts numbers that differ from slice to slice after a sequence's name.
    sequence = re.sub(r"\d.*", "", _text(dataset, "SequenceName"))
    contrast = [sequence, _text(dataset, "ScanningSequence")]
    return FrameKind(
        _text(dataset, "StudyInstanceUID"),
        _text(dataset, "Modality"),
        " ".join(contrast),
        next((role for role, words in _ROLES.items() if words.intersection(image_type)), ""),
        max(int(_number(dataset, "EchoNumbers") or 1), 1),
    )


def _frame(file: PixelFile, dataset: pydicom.Dataset, number: int, fields: Any) -> Frame | str:
    """Or the reason why there is none."""
    if not all(fields.get(name) for name in _GEOMETRY):
        return "pictures with no place in the patient"
    position, cosines, spacing = (
        np.array(fields.get(name), float).reshape(count) for name, count in _GEOMETRY.items()
    )
    area = np.linalg.norm(cross(cosines[:3], cosines[3:]))
    if not (np.isfinite([*position, *spacing]).all() and spacing.min() > 0 and 0.9 < area < 1.1):
        return "images whose position, pixel spacing or orientation is impossible"
    image_type = _image_type(dataset, fields)
    clock = _text(fields, "FrameAcquisitionDateTime") or _text(dataset, "AcquisitionTime")
    return Frame(
        file,
        number,
        position,
        np.array([dataset.Rows, dataset.Columns, *spacing, *cosines], float),
        abs(_number(fields, "SliceThickness") or 0),
        (_number(fields, "TriggerTime", "NominalCardiacTriggerDelayTime") or 0) / 1000,
        (_number(fields, "NominalInterval", "RRIntervalTimeNominal") or 0) / 1000,
        _number(fields, "EchoTime", "EffectiveEchoTime") or 0,
        _stated_phase(dataset, fields),
        int(_number(dataset, "InstanceNumber") or 0),
        (_text(dataset, "AcquisitionDate"), clock),
        _kind(dataset, fields, image_type),
        (_text(dataset, "SeriesInstanceUID"), (*image_type, _text(fields, "ConvolutionKernel"))),
        int(_number(dataset, "SeriesNumber") or 0),
        (_number(fields, "RescaleSlope") or 1, _number(fields, "RescaleIntercept") or 0),
        dataset.get("PhotometricInterpretation") == "MONOCHROME1",
    )


def _images(source: Path, dataset: pydicom.Dataset, file: PixelFile) -> Iterator[Frame | str]:
    count = int(dataset.get("NumberOfFrames") or 1)
    check_size(source, voxels=count * dataset.Rows * dataset.Columns, images=count)
    if (name := _NOT_SCANS.get(_text(dataset, "Modality"))) is not None:
        yield from [f"{name}, which cannot be read"] * count
    elif "MOSAIC" in _text(dataset, "ImageType"):
        yield "Siemens mosaics, which must first be converted, as by dcm2niix"
    elif _text(dataset, "PhotometricInterpretation")[:4] not in ("", "MONO"):
        yield from ["colour pictures"] * count
    else:
        for number, fields in enumerate(_fields_by_frame(dataset, count)):
            yield _frame(file, dataset, number, fields)


def _identity(path: Path, dataset: pydicom.Dataset, first: Frame) -> Any:
    """The same for copies alone, though an anonymiser blanks UIDs, or gives every file the same."""
    uid = _text(dataset, "SOPInstanceUID") or hashlib.sha256(path.read_bytes()).digest()
    return uid, first.place, first.trigger_s, first.instance, first.kind, first.series


def _with_echoes(frames: list[Frame]) -> list[Frame]:
    """An echo's number may be missing, so that only its time tells it from the first."""
    times = defaultdict(set)
    for frame in frames:
        times[frame.series, frame.place].add(frame.echo_ms)

    def ranked(frame: Frame) -> Frame:
        earlier = sum(frame.echo_ms - ms > _SAME_ECHO_MS for ms in times[frame.series, frame.place])
        echo = max(frame.kind.echo, 1 + earlier)
        kind = frame.kind._replace(echo=echo, role=frame.kind.role or "later echoes")
        return frame if echo == 1 else replace(frame, kind=kind)

    return [*map(ranked, frames)]


def _opened(source: Path, path: Path) -> BinaryIO:
    """The name of a file in the folder may identify the patient."""
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(
            f"{source}: one of its files cannot be opened: {error.strerror}."
        ) from None


def read_frames(source: Path) -> Contents:
    """Of a file, or of each file below a folder. Those that are not DICOM are passed over."""
    contents, files = Contents(), defaultdict(list)
    for path in sorted(filter(Path.is_file, source.rglob("*"))) if source.is_dir() else [source]:
        with _opened(source, path) as file:
            if not starts_as_dicom(file):
                contents.damaged += path.suffix.lower() == ".dcm" and not path.name.startswith(".")
                continue
            try:
                if (header := read_header(path, file)) is None:
                    continue
                images = list(_images(source, *header))
            except UNREADABLE:
                contents.damaged += 1
                continue
        dataset = header[0]
        for reason in (image for image in images if isinstance(image, str)):
            contents.unusable[reason].append(int(_number(dataset, "SeriesNumber") or 0))
        if frames := [image for image in images if isinstance(image, Frame)]:
            files[_identity(path, dataset, frames[0])].append(frames)
    for copies in files.values():
        whole, *others = sorted(copies, key=lambda frames: -frames[0].file.path.stat().st_size)
        contents.frames += whole
        for frame in (frame for copy in others for frame in copy):
            contents.unusable["copies of other files"].append(frame.series_number)
    contents.frames = _with_echoes(contents.frames)
    return contents
