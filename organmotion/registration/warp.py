"""`organmotion warp`: bring an image, label map, mesh or landmarks into the fixed scan's space."""

from pathlib import Path

from organmotion.errors import InputError
from organmotion.io import landmarks
from organmotion.io.files import MESH_SUFFIXES, POINT_SUFFIXES
from organmotion.io.images import as_labels, read_image, write_image
from organmotion.io.outputs import result_file
from organmotion.io.transforms import read_transform, warp_image
from organmotion.registration.inverse import inverse_at


def run_warp(
    source: Path,
    transform_file: Path,
    out: Path,
    reference: Path | None = None,
    interpolation: str = "auto",
    landmark_space: str | None = None,
    moving: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Images are pulled through the transform; points go the other way, through its inverse."""
    with result_file(out, overwrite) as target:
        fixed = None if reference is None else read_image(reference).grid
        transform = read_transform(transform_file, fixed)
        if source.suffix.lower() in POINT_SUFFIXES:
            grid = None if moving is None else read_image(moving).grid
            marks = landmarks.read_landmarks(source, landmark_space, grid)
            moved = landmarks.Landmarks(marks.names, inverse_at(transform, marks.points))
            landmarks.write_landmarks(target, moved)
        elif source.suffix.lower() in MESH_SUFFIXES:
            from organmotion.io import meshes

            mesh = meshes.read_mesh(source, landmark_space)
            meshes.set_points(mesh, inverse_at(transform, meshes.points_of(mesh)))
            mesh.GetPointData().SetNormals(None)
            meshes.write_mesh(target, mesh)
        else:
            image = read_image(source)
            if fixed is None:
                raise InputError(f"{source}: an image needs --reference, the fixed scan.")
            nearest = (
                as_labels(image) is not None
                if interpolation == "auto"
                else interpolation == "nearest"
            )
            write_image(target, warp_image(image, transform, fixed, nearest).array, fixed)
