"""A model as the files of openCARP, Abaqus and Gmsh. Every format also gets `mesh.vtu`."""

from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.heart.measures.wall_faces import FACE_NAMES
from organmotion.heart.simulation.model import Model
from organmotion.heart.simulation.remeshing import REGION_NAMES
from organmotion.io.meshes import add_array, surface_to_vtk, write_mesh

# Abaqus's number for the face that is opposite to each corner.
_ABAQUS_FACES = (3, 4, 2, 1)
# In Gmsh's file, a surface's tag has this added, since many readers want each tag to be unique.
_GMSH_SURFACES = 10


def _rows(file: TextIO, row: str, values: Array) -> None:
    """Five times quicker than `np.savetxt`."""
    for start in range(0, len(values), 50_000):
        part = values[start : start + 50_000]
        file.write(f"{row}\n" * len(part) % tuple(part.ravel().tolist()))


def _table(path: Path, head: str, row: str, values: Array) -> None:
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(head)
        _rows(file, row, values)


def _numbered(*columns: Array) -> Array:
    return np.column_stack([np.arange(1, len(columns[0]) + 1), *columns])


def _tags(model: Model) -> dict[str, int]:
    return {FACE_NAMES[tag]: tag for tag in np.unique(model.wall.tags).tolist()}


def _opencarp(folder: Path, model: Model) -> None:
    wall, mesh, own = model.wall, model.wall.mesh, model.coordinates

    def write_points(name: str, points: Array) -> None:
        _table(folder / name, f"{len(points)}\n", "%.2f %.2f %.2f", 1000 * points)

    write_points("mesh.pts", mesh.points)
    elements = np.column_stack([mesh.tets, mesh.labels])
    _table(folder / "mesh.elem", f"{len(elements)}\n", "Tt %d %d %d %d %d", elements)
    _table(folder / "mesh.lon", "2\n", " ".join(["%.6f"] * 6), np.hstack([own.fibres, own.sheets]))
    for name, tag in _tags(model).items():
        triangles, nodes = wall.triangles[wall.tags == tag], wall.nodes_on(tag)
        _table(folder / f"{name}.surf", f"{len(triangles)}\n", "Tr %d %d %d", triangles)
        _table(folder / f"{name}.vtx", f"{len(nodes)}\nintra\n", "%d", nodes)
    for name, values in (model.point_data() | {"aha_segment": model.segments}).items():
        _table(folder / f"{name}.dat", "", "%.6g", values)
    for number, points in enumerate(model.frames):
        (folder / "frames").mkdir(exist_ok=True)
        write_points(f"frames/{number:03d}.pts", points)


def _abaqus(folder: Path, model: Model) -> None:
    import meshio

    wall, mesh, own = model.wall, model.wall.mesh, model.coordinates
    sets = {name: mesh.labels == region for region, name in REGION_NAMES.items()}
    sets |= {f"aha_{n}": model.segments == n for n in range(1, model.segments.max() + 1)}
    elements, surfaces = {name: np.flatnonzero(chosen) for name, chosen in sets.items()}, ""
    for name, tag in _tags(model).items():
        owners, corners = np.divmod(wall.sides[wall.tags == tag], 4)
        surfaces += f"*SURFACE, NAME={name}, TYPE=ELEMENT\n"
        for corner in np.unique(corners):
            face = f"S{_ABAQUS_FACES[corner]}"
            elements[f"{name}_{face}"] = owners[corners == corner]
            surfaces += f"{name}_{face}, {face}\n"
    meshio.Mesh(
        mesh.points,
        [("tetra", mesh.tets)],
        point_sets={name: wall.nodes_on(tag) for name, tag in _tags(model).items()},
        cell_sets={name: [numbers] for name, numbers in elements.items() if len(numbers)},
    ).write(folder / "mesh.inp", float_fmt=".6f")
    with (folder / "mesh.inp").open("a", encoding="ascii") as file:
        file.write(f"{surfaces}*DISTRIBUTION TABLE, NAME=two_axes\nCOORD3D, COORD3D\n")
        file.write("*DISTRIBUTION, NAME=fibre_axes, LOCATION=ELEMENT, TABLE=two_axes\n")
        file.write(", 1., 0., 0., 0., 1., 0.\n")
        _rows(file, "%d" + ", %.6f" * 6, _numbered(own.fibres, own.sheets))
        file.write("*ORIENTATION, NAME=fibres, SYSTEM=RECTANGULAR\nfibre_axes\n3, 0.\n")
    data = model.point_data()
    head, row = f"node,{','.join(data)}\n", "%d" + ",%.6g" * len(data)
    _table(folder / "nodes.csv", head, row, _numbered(*data.values()))
    for number, points in enumerate(model.frames):
        (folder / "frames").mkdir(exist_ok=True)
        _table(
            folder / f"frames/{number:03d}.inp", "*NODE\n", "%d" + ", %.4f" * 3, _numbered(points)
        )


def _gmsh(folder: Path, model: Model) -> None:
    """Format 4.1, with an entity a surface and a region. A triangle has its tetrahedron's data."""
    import meshio

    wall, mesh, tags = model.wall, model.wall.mesh, _tags(model)
    regions = {REGION_NAMES[region]: region for region in np.unique(mesh.labels).tolist()}
    groups = {name: (_GMSH_SURFACES + tag, 2) for name, tag in tags.items()}
    groups |= {name: (region, 3) for name, region in regions.items()}
    cells = [("triangle", wall.triangles[wall.tags == tag]) for tag in tags.values()]
    cells += [("tetra", mesh.tets[mesh.labels == region]) for region in regions.values()]
    owners = [wall.sides[wall.tags == tag] // 4 for tag in tags.values()]
    owners += [np.flatnonzero(mesh.labels == region) for region in regions.values()]
    numbers = [np.full(len(own), n) for own, (n, _) in zip(owners, groups.values(), strict=True)]
    cell_data = {
        name: [values[own].astype(float) for own in owners]
        for name, values in model.cell_data().items()
    }
    entities = wall.entities()
    entities[entities[:, 0] == 2, 1] += _GMSH_SURFACES
    point_data = {name: values.astype(float) for name, values in model.point_data().items()}
    moves = {f"displacement_{n:03d}": each - mesh.points for n, each in enumerate(model.frames)}
    meshio.Mesh(
        mesh.points,
        cells,
        point_data=point_data | moves | {"gmsh:dim_tags": entities},
        cell_data=cell_data | {"gmsh:physical": numbers, "gmsh:geometrical": numbers},
        field_data={name: np.array(group) for name, group in groups.items()},
    ).write(folder / "mesh.msh", "gmsh", binary=True)


def _for_viewers(folder: Path, model: Model) -> None:
    """meshio writes the solid, since it cannot read the text by which our meshes name LPS."""
    import meshio

    wall, mesh = model.wall, model.wall.mesh
    cell_data = model.cell_data() | {"region": mesh.labels}
    meshio.Mesh(
        mesh.points,
        [("tetra", mesh.tets.astype(np.int32))],
        {name: values.astype("f4") for name, values in model.point_data().items()},
        {name: [each.astype("f4" if each.ndim > 1 else "i4")] for name, each in cell_data.items()},
    ).write(folder / "mesh.vtu")
    surface = surface_to_vtk(mesh.points, wall.triangles)
    add_array(surface.GetCellData(), "tag", wall.tags.astype(np.int32))
    write_mesh(folder / "surfaces.vtp", surface)
    if len(model.frames):
        np.save(folder / "frames.npy", model.frames)


_WRITERS: dict[str, Callable[[Path, Model], None]] = {
    "opencarp": _opencarp,
    "abaqus": _abaqus,
    "gmsh": _gmsh,
}


def checked_format(name: str) -> str:
    if name.lower() not in _WRITERS:
        raise InputError(f"There is no format {name!r}. Choose from {', '.join(_WRITERS)}.")
    return name.lower()


def write_model(folder: Path, model: Model, format_name: str) -> None:
    _WRITERS[format_name](folder, model)
    _for_viewers(folder, model)
