"""`organmotion organ build` and `track`, from files to a result folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.geometry.image import Cine, Image
from organmotion.io.image.segmentation import Segmentation
from organmotion.io.images import read_cine, read_labels, write_image
from organmotion.io.results.html import write_page
from organmotion.io.results.json_csv import write_report, write_table
from organmotion.io.results.result_folder import result_folder
from organmotion.io.segments import read_segmentation
from organmotion.io.text.signals import Signal, read_breaths
from organmotion.io.transforms import write_transform
from organmotion.live.targets import read_marked, write_targets
from organmotion.meshing.exports import write_labels, write_moving_mesh, write_surfaces
from organmotion.organ.building.build import Built, build
from organmotion.organ.folder import read_organ, write_organ
from organmotion.organ.page import organ_section
from organmotion.organ.tracking.series import Tracked, follow
from organmotion.organ.tracking.tracker import LiveOrganTracker
from organmotion.progress import Progress


@dataclass(frozen=True)
class BuildFiles:
    """A 4D scan, or volumes in the order of time, and labels on the first phase."""

    scans: Sequence[Path]
    segmentation: Path | None = None


@dataclass(frozen=True)
class TrackFiles:
    """An organ folder, the images or signal that it follows, and the points that it carries."""

    organ: Path
    observations: Sequence[Path] = ()
    signal: Path | None = None
    targets: Path | None = None
    landmark_space: str | None = None


@dataclass(frozen=True)
class OrganSettings:
    """The choices of an organ job. `device` is for building, and `slices` for tracking.

    With `playback`, the frames are written as one file of arrays, and not as meshes and labels.
    With `overwrite`, a result of other inputs is replaced.
    """

    device: str = "cpu"
    slices: list[int] | None = None
    playback: bool = False
    overwrite: bool = False


def read_drawn(path: Path, scans: Sequence[tuple[str, Cine]]) -> tuple[str, Image | Segmentation]:
    """A label map, or the segments of an RTSTRUCT, a SEG or a `.seg.nrrd`, with a name."""
    found = read_segmentation(path, scans[0][1].grid if scans else None)
    return str(path), found or read_labels(path)


def _write_paths(folder: Path, built: Built) -> None:
    (folder / "itv").mkdir()
    rows, grid = [], built.organ.grid
    for label, path in built.paths.items():
        name = f"label{label}"
        write_image(folder / "itv" / f"{name}.nii.gz", path.envelope_on(grid), grid)
        for phase, (centre, ml) in enumerate(zip(path.centres, path.volumes_ml, strict=True)):
            measures = dict(zip("lps", centre.tolist(), strict=True)) | {"volume_ml": float(ml)}
            rows.append({"phase": phase, "label": name} | built.organ.verdict.vouched(measures))
    write_table(folder / "paths.csv", rows)


def write_built(folder: Path, built: Built, report: dict[str, Any]) -> None:
    """All of an organ folder but `report.json`."""
    organ, middle = built.organ, built.mid_position()
    write_organ(folder, organ)
    (folder / "transforms").mkdir()
    for number, transform in enumerate(built.transforms):
        write_transform(folder / "transforms" / f"phase{number:02d}.h5", transform)
    write_transform(folder / "transforms" / "mid_position.h5", built.to_mid_position)
    kind = built.phases[0].array.dtype
    voxels = middle.array if kind.kind == "f" else np.rint(middle.array).astype(kind)
    write_image(folder / "mid_position.nii.gz", voxels, middle.grid)
    if built.paths:
        write_surfaces(folder, organ, organ.surfaces)
        write_labels(folder, organ)
        _write_paths(folder, built)
    write_page(folder / "report.html", "Organ report", [organ_section(built, report, middle)])


def run_build(
    inputs: BuildFiles, out: Path, settings: OrganSettings, progress: Progress
) -> dict[str, Any]:
    """Build an organ from the phases of a scan, and write its folder. Returns the report."""
    segmentation, files = inputs.segmentation, [*inputs.scans, inputs.segmentation]
    with result_folder(out, "organ build", files, overwrite=settings.overwrite) as folder:
        with progress.stage("read"):
            scans = [(str(path), read_cine(path)) for path in inputs.scans]
            labels = read_drawn(segmentation, scans) if segmentation else None
        built = build(scans, labels, settings.device, progress)
        with progress.stage("write"):
            results = built.results()
            write_built(folder, built, results)
        used = {"segmentation": labels is not None}
        return write_report(folder, results, used, settings.device, progress.seconds)


def _write_frames(folder: Path, tracked: Tracked, playback: bool) -> None:
    if playback:
        np.savez(folder / "playback.npz", frames=np.stack(tracked.frames))
    elif tracked.organ.structures:
        write_moving_mesh(folder, tracked.organ, tracked.frames, tracked.times_s)


def run_track(
    inputs: TrackFiles, out: Path, settings: OrganSettings, progress: Progress
) -> dict[str, Any]:
    """Move a stored organ to every frame, and write the frames. Returns the report."""
    signal = inputs.signal
    files = [inputs.organ / "modes.npy", *inputs.observations, signal]
    with result_folder(out, "organ track", files, overwrite=settings.overwrite) as folder:
        with progress.stage("read"):
            organ = read_organ(inputs.organ)
            rows = Signal(str(signal), read_breaths(signal)) if signal else None
            cines = [(str(path), read_cine(path)) for path in inputs.observations]
            targets = read_marked(organ, "organ", inputs.targets, inputs.landmark_space)
        with progress.stage("track"):
            tracked = follow(
                LiveOrganTracker(organ), cines, settings.slices, rows, progress.advance
            )
        with progress.stage("write"):
            _write_frames(folder, tracked, settings.playback)
            write_table(folder / "measures.csv", tracked.measures(targets.points))
            if inputs.targets:
                write_targets(folder, targets.names, tracked.targets(targets.points)[0])
        used = {"slices": settings.slices, "signal": signal is not None}
        return write_report(folder, tracked.results(), used, "cpu", progress.seconds)
