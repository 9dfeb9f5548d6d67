"""An image file's format, told from its first bytes, and why ITK could not read it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from organmotion.errors import InputError
from organmotion.io.files import require_file
from organmotion.io.image import nifti
from organmotion.io.image.itk_paths import ending_of

DAMAGED = "is truncated or damaged."
SHEARED = "its grid is sheared. Resample it onto right-angled axes first."
_HEAD_BYTES = 1 << 16
_NIFTI_2_BYTES = 540
_PAIR = re.compile(r"\.(hdr|img)(\.gz)?$", re.IGNORECASE)
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile\s*=) *(.*?)\s*$", re.MULTILINE)
_METAIMAGE = re.compile(rb"^(ObjectType|NDims)\s*=", re.MULTILINE)
_ARCHIVES = (b"PK\x03\x04", b"7z\xbc\xaf", b"\xfd7zXZ", b"Rar!")
# What ITK says may quote the header, so it is only searched.
_ITK_SAYS = {
    "orthonormal": SHEARED,
    "determinant is 0": "its axes do not span a volume, so its voxels have no place.",
    "spacing is not supported": "its voxel spacing is impossible.",
    "unsupported image dimension": "has too many dimensions; 3D or 4D is needed.",
    "bzip2": "is compressed with bzip2, which cannot be read. Save it with gzip.",
}


@dataclass(frozen=True)
class ImageFile:
    """An image file and its format.

    `ending` is that of the true format, or blank if the format is not one that we know.

    `head` is the start of the header, and `beside` is as for `itk_reading`.
    """

    path: Path
    ending: str = ""
    head: bytes = b""
    beside: dict[str, Path] = field(default_factory=dict)

    @property
    def nifti_header(self) -> nifti.NiftiHeader | None:
        return nifti.NiftiHeader(self.head) if nifti.byte_order(self.head) else None

    @property
    def voxels(self) -> Path:
        """Of a NIfTI file, or of a pair of `.hdr` and `.img`."""
        return next((path for name, path in self.beside.items() if ".img" in name), self.path)

    def failure(self, error: RuntimeError) -> Exception:
        said = str(error).lower()
        if "allocate memory" in said or "bad_alloc" in said:
            return MemoryError()
        cause = next((cause for words, cause in _ITK_SAYS.items() if words in said), DAMAGED)
        if not self.ending and "unable to determine imageio" in said:
            cause = "is not an image in a known format, such as NIfTI, NRRD, MetaImage or DICOM."
        return InputError(f"{self.path}: {cause}")


def _head(path: Path) -> bytes:
    try:
        with nifti.unzipped(path) as file:
            return file.read(_HEAD_BYTES)
    except nifti.BAD_GZIP:
        raise InputError(f"{path}: {DAMAGED}") from None


def _other_half(path: Path) -> dict[str, Path]:
    """The `.img` of a `.hdr`, or the other way round."""
    wanted = ".img" if ending_of(path).startswith(".hdr") else ".hdr"
    for ending in (wanted, f"{wanted}.gz", wanted.upper()):
        if (other := path.with_name(_PAIR.sub(ending, path.name))).is_file():
            return {f"file{ending.lower()}": other}
    raise InputError(f"{path}: the {wanted} file that belongs beside it is missing.")


def _with_text_header(path: Path, head: bytes, attached: str, detached: str) -> ImageFile:
    named = _DATA_FILE.search(head)
    name = named[1].decode(errors="replace") if named else "LOCAL"
    if name.upper() == "LOCAL":
        return ImageFile(path, attached, head)
    several = name.startswith("LIST") or "%" in name
    if not several and not (path.parent / name).is_file():
        raise InputError(f"{path}: is only a header, and the data file that it names is missing.")
    near = not several and Path(name).name == name
    return ImageFile(path, detached, head, {name: path.with_name(name)} if near else {})


def identify(path: Path) -> ImageFile:
    require_file(path)
    beside = _other_half(path) if _PAIR.search(path.name) else {}
    head = _head(next((other for name, other in beside.items() if ".hdr" in name), path))
    if nifti.byte_order(head, _NIFTI_2_BYTES):
        raise InputError(f"{path}: is NIfTI-2, which cannot be read. Save it as NIfTI-1 or NRRD.")
    if nifti.byte_order(head):
        if len(head) < nifti.HEADER_BYTES:
            raise InputError(f"{path}: {DAMAGED}")
        single = ".nii.gz" if nifti.is_gzip(path) else ".nii"
        return ImageFile(path, ending_of(path) if beside else single, head, beside)
    is_nrrd, is_metaimage = head.startswith(b"NRRD"), _METAIMAGE.search(head[:1024])
    zipped = (is_nrrd or is_metaimage) and nifti.is_gzip(path)
    if zipped or head.startswith(_ARCHIVES) or head[257:262] == b"ustar":
        raise InputError(f"{path}: is an archive. Unpack it first.")
    if is_nrrd:
        return _with_text_header(path, re.split(rb"\r?\n\r?\n", head)[0], ".nrrd", ".nhdr")
    return _with_text_header(path, head, ".mha", ".mhd") if is_metaimage else ImageFile(path)
