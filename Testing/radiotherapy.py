"""Small RTDOSE, RTSTRUCT and SEG files, whose headers name a patient."""

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import pack_bits

SECRETS = "Secret", "ID-4711", "1.2.826.99"


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update({name: value for name, value in fields.items() if value is not None})
    return dataset


def _saved(path, kind, syntax=uid.ExplicitVRLittleEndian, **fields):
    dataset = item(SOPClassUID=kind, SOPInstanceUID="1.2.826.99.1", **fields)
    dataset.PatientName, dataset.PatientID = "Secret^Name", "ID-4711"
    dataset.FrameOfReferenceUID, dataset.SpecificCharacterSet = "1.2.826.99.2", "ISO_IR 100"
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def _numbers(array):
    return np.round(np.ravel(array).astype(float), 6).tolist()


def _pixels(frames, bits):
    return {
        "NumberOfFrames": len(frames),
        "Rows": frames.shape[1],
        "Columns": frames.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
        "PixelData": pack_bits(frames) if bits == 1 else frames.astype(f"u{bits // 8}").tobytes(),
    }


def dose_file(path, grays, plane, heights, **changes):
    """`grays(points)` on planes at `heights` above the first slice of the grid `plane`."""
    points = plane.points()[0] + np.reshape(heights, (-1, 1, 1, 1)) * plane.normal
    fields = {
        "Modality": "RTDOSE",
        "DoseUnits": "GY",
        "DoseGridScaling": 1e-5,
        "ImagePositionPatient": _numbers(plane.origin),
        "ImageOrientationPatient": _numbers(plane.direction.T[:2]),
        "PixelSpacing": _numbers(plane.spacing[1::-1]),
        "GridFrameOffsetVector": _numbers(heights),
    }
    fields |= _pixels(np.rint(grays(points) * 1e5), 32) | changes
    return _saved(path, uid.RTDoseStorage, **fields)


def squares(half, heights, centre=(0, 0)):
    corners = half * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) + centre
    return [np.column_stack([corners, np.full(4, height)]) for height in heights]


def structure_file(path, structures, kinds=None, syntax=uid.ImplicitVRLittleEndian):
    """`structures` has each name's contours, and `kinds` the types of those that are not closed."""
    names, drawn = [], []
    for number, (name, contours) in enumerate(structures.items(), 3):
        kind = (kinds or {}).get(name, "CLOSED_PLANAR")
        names.append(item(ROINumber=number, ROIName=name))
        listed = [item(ContourGeometricType=kind, ContourData=_numbers(c)) for c in contours]
        colour = [255, 17 * number, 0]
        drawn.insert(
            0, item(ReferencedROINumber=number, ROIDisplayColor=colour, ContourSequence=listed)
        )
    fields = {"Modality": "RTSTRUCT", "StructureSetROISequence": names, "ROIContourSequence": drawn}
    return _saved(path, uid.RTStructureSetStorage, syntax, **fields)


def seg_file(path, masks, grid, kind="BINARY", spacing=True):
    """`masks` has each name's array. Empty frames are left out, and the others shuffled."""
    arrays = dict(enumerate(masks.values(), 1))
    if kind == "LABELMAP":
        arrays = {None: sum(number * array for number, array in arrays.items())}
    frames = [(n, z) for n, array in arrays.items() for z in range(len(array)) if array[z].any()]
    np.random.default_rng(0).shuffle(frames)
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=_numbers(grid.slice(z).origin))],
            SegmentIdentificationSequence=n and [item(ReferencedSegmentNumber=n)],
        )
        for n, z in frames
    ]
    step = _numbers(grid.spacing)[2]
    measures = item(
        PixelSpacing=_numbers(grid.spacing[1::-1]), SliceThickness=step if spacing else None
    )
    shared = item(
        PixelMeasuresSequence=[measures],
        PlaneOrientationSequence=[item(ImageOrientationPatient=_numbers(grid.direction.T[:2]))],
    )
    # Pure red, whose L*a*b* is 53.24, 80.09 and 67.20.
    red = [34891, 53479, 50166]
    return _saved(
        path,
        uid.SegmentationStorage,
        Modality="SEG",
        SegmentationType=kind,
        MaximumFractionalValue=200 if kind == "FRACTIONAL" else None,
        SegmentSequence=[
            item(SegmentNumber=number, SegmentLabel=name, RecommendedDisplayCIELabValue=red)
            for number, name in enumerate(masks, 1)
        ],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=groups,
        **_pixels(np.array([arrays[n][z] for n, z in frames]), 1 if kind == "BINARY" else 8),
    )
