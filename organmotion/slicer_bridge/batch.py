"""Running a module over a folder of cases, in a Slicer without a window."""

import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer

from organmotion.errors import AlignmentFailedError, InputError
from organmotion.io.results.json_csv import write_table
from organmotion.io.results.result_folder import result_folder
from organmotion.slicer_bridge.worker import EngineError


def each_case(
    scene: Any,
    cases: Path,
    out: Path,
    process: Callable[[Path], dict[str, Any]],
    overwrite: bool = False,
) -> int:
    """Write a scene for each entry of `cases`, and `summary.csv`. Returns the exit status.

    The scenes of other cases in `out` are replaced only with `overwrite`.
    """
    paths, rows = [path for path in sorted(cases.iterdir()) if not path.name.startswith(".")], []
    if not paths:
        raise InputError(f"{cases}: is empty.")
    with result_folder(out, "Slicer batch", [cases], lock=False, overwrite=overwrite) as folder:
        for path in paths:
            scene.Clear(False)
            try:
                rows.append({"case": path.name, **process(path)})
                if not scene.WriteToMRB(str(folder / f"{path.name}.mrb")):
                    raise InputError("its scene could not be saved.")
            except (AlignmentFailedError, EngineError, InputError) as error:
                rows = [row for row in rows if row["case"] != path.name]
                rows.append({"case": path.name, "error": str(error).replace(str(path), path.name)})
                print(f"{path.name}: {error}", file=sys.stderr)
        write_table(folder / "summary.csv", rows)
    return int(any("error" in row for row in rows))


def exit_slicer_after(main: Callable[[], int], needs_torch: bool) -> None:
    """Slicer would otherwise stay open, and report no failure."""
    from organmotion.slicer_bridge.packages import ensure_packages

    status = 1
    try:
        ensure_packages("OrganMotion", needs_torch)
        status = main()
    except Exception:
        traceback.print_exc()
    finally:
        slicer.util.exit(status)
