"""Telling which format a transform file has, and what to do about those that are not read."""

import re
from math import prod
from pathlib import Path

import SimpleITK as sitk

from organmotion.errors import InputError
from organmotion.io.limits import check_size

_HEAD_BYTES = 65_536
_FROM_SLICER = "In Slicer's Transforms module, convert it to a grid transform, and save that."
_INVERTED = f"is one of Slicer's inverted transforms, which ITK cannot read. {_FROM_SLICER}"
_AS_ITK = "Convert it to an ITK transform or displacement field."
_FOREIGN = {
    rb"\(\s*Transform(Parameters)?\s|(?m:^\s*TransformParameters\s*=)": (
        "is an elastix parameter file. Run `transformix -def all -tp FILE -out DIR`, "
        "and give the deformationField that it writes."
    ),
    rb"displacement field type:=\s*modeling": _INVERTED,
    rb"(?i)\ANRRD.*?\nspace: *(right-anterior|left-anterior|[RL]AS)": (
        "is an NRRD file that is not in LPS, so the sign of a displacement in it is not known. "
        "Save the field with ITK, ANTs or Slicer."
    ),
    rb"\A.{128}DICM": f"is a DICOM file, and DICOM registrations are not read. {_AS_ITK}",
    rb"\AMNI Transform File": f"is an MNI transform. {_AS_ITK}",
    rb"\n\s*src volume info": f"is a FreeSurfer transform. {_AS_ITK}",
    rb"\A\s*(?:[-+.\deE]+(?:[\s,;]+|\Z)){12,16}\Z": (
        "is a bare matrix, as FSL and NiftyReg write, which does not say what it maps to what. "
        + _AS_ITK
    ),
}
_SIGNATURES = {
    rb"\A\x89HDF": ".h5",
    rb"\A#Insight Transform File": ".tfm",
    rb"\A.{20}\w+Transform\w*_(double|float)_": ".mat",
}
_FSL_INTENTS = range(2006, 2010)


def transform_suffix(path: Path) -> str | None:
    """The suffix of the ITK transform format that the file begins as. Others' are refused."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for signature, suffix in _SIGNATURES.items():
        if re.search(signature, head, re.DOTALL):
            return suffix
    for signature, words in _FOREIGN.items():
        if re.search(signature, head, re.DOTALL):
            raise InputError(f"{path}: {words}")
    return None


def why_unread(error: RuntimeError, suffix: str | None) -> str:
    """The cause of ITK's failure on a file that begins as the format of `suffix`."""
    unknown = re.search(
        r'Could not create an instance of "(\w+?)_(double|float)_\d_\d"', str(error)
    )
    if unknown is None and suffix is None:
        return "is not an ITK transform (.h5, .tfm, .mat) or displacement field (.nrrd, .nii.gz)."
    if unknown is None:
        return "is truncated, damaged or not an ITK transform."
    if "ThinPlate" in unknown[1]:
        return f"is a thin-plate spline transform, which is not read. {_FROM_SLICER}"
    if unknown[1].startswith("Inverse"):
        return _INVERTED
    return f"holds a transform of the type {unknown[1]}, which is not read. {_AS_ITK}"


def check_field_header(path: Path, header: sitk.ImageFileReader) -> None:
    """Refuse an image that is no displacement field in ITK's convention."""
    name, code = (
        header.GetMetaData(key) if header.HasMetaDataKey(key) else ""
        for key in ("intent_name", "intent_code")
    )
    floats = header.GetPixelID() in (sitk.sitkVectorFloat32, sitk.sitkVectorFloat64)
    if name.startswith("NREG"):
        raise InputError(f"{path}: is a NiftyReg field, whose vectors are not ITK's. {_AS_ITK}")
    if code in map(str, _FSL_INTENTS) or header.GetSize()[3:] == (3,):
        raise InputError(
            f"{path}: is a 4D image, as FSL and VoxelMorph store a field, whose units and signs "
            f"are not known. {_AS_ITK}"
        )
    if not floats or (header.GetDimension(), header.GetNumberOfComponents()) != (3, 3):
        raise InputError(f"{path}: is an image, but no displacement field of three floats a voxel.")
    check_size(path, voxels=prod(header.GetSize()))
