"""`heart export` of real hearts, read back by meshio, scored by VTK and solved on by scikit-fem.

`python export.py 1` takes another size, and `python export.py 1.5 04` only that whole heart.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import meshio
import numpy as np
import skfem
from skfem.models.poisson import laplace
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersVerdict import vtkMeshQuality

from organmotion.api.heart import build_heart
from organmotion.io.meshes import read_mesh

from common import COMMAND, DATA, row, timed_process


def jacobians(path):
    quality = vtkMeshQuality()
    quality.SetInputData(read_mesh(path))
    quality.SetTetQualityMeasureToScaledJacobian()
    quality.Update()
    return np.array(vtk_to_numpy(quality.GetOutput().GetCellData().GetArray("Quality")))


def laplace_miss(mesh):
    """The mean difference of scikit-fem's solution from the transmural coordinate, in the LV."""
    tags, cells = mesh.cell_data_dict["gmsh:physical"], mesh.cells_dict
    used, tets = np.unique(cells["tetra"][tags["tetra"] == 1], return_inverse=True)
    solid = skfem.MeshTet(mesh.points[used].T.copy(), tets.reshape(-1, 4).T.copy())
    inner, outer = (
        np.isin(used, cells["triangle"][np.isin(tags["triangle"], own)]) for own in (11, (12, 14))
    )
    matrix = laplace.assemble(skfem.Basis(solid, skfem.ElementTetP1(), intorder=1))
    system = skfem.condense(matrix, x=1.0 * (outer & ~inner), D=np.flatnonzero(inner | outer))
    solved = skfem.solve(*system, solver=skfem.solver_iter_pcg(rtol=1e-8))
    return np.abs(solved - mesh.point_data["transmural"][used]).mean()


def export(name, heart, size):
    with TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "heart"), Path(scratch, "mesh")
        heart.save(folder)
        words = "heart", "export", folder, "--format", "gmsh", "--size", size, "--out", out
        timing = timed_process(*COMMAND, *words)
        report, scores = json.loads((out / "report.json").read_text()), jacobians(out / "mesh.vtu")
        miss = laplace_miss(meshio.read(out / "mesh.msh", "gmsh"))
    quality = f"{scores.min():.3f}", f"{np.mean(scores > 0.1):.3%}"
    row(name, len(scores), report["mean_edge_mm"], *timing[:2], *quality, f"{miss:.0e}")


if __name__ == "__main__":
    size, *chosen = sys.argv[1:] or ["1.5"]
    row("Heart", "Elements", "Edge, mm", "s", "MB", "Least Jacobian", "Over 0.1", "Laplace")
    for patient in () if chosen else ("005", "025", "045", "085"):
        scan = min((DATA / "cardiac/acdc").rglob(f"patient{patient}_frame??.nii.gz"))
        export(f"ACDC {patient}", build_heart(scan), size)
    for number in chosen or ("03", "09", "15"):
        labels = next((DATA / "cardiac/whole_hearts").glob(f"*{number}*"))
        export(f"Whole heart {number}", build_heart(labels, labels), size)
