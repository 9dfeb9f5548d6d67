"""The files and options by which the scene's nodes reach the engine."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from organmotion.geometry.rigid import Rigid
from organmotion.io.image.segmentation import Segment, cropped, write_seg_nrrd
from organmotion.io.images import write_cine
from organmotion.io.results.json_csv import write_table
from organmotion.io.text.landmarks import Landmarks, write_landmarks
from organmotion.slicer_bridge.job import Job, Steps, aside
from organmotion.slicer_bridge.scene import from_scene


def export_images(job: Job[Any], node: Any, placement: Rigid) -> Steps[Path]:
    """In the coordinates of a heart that has this `placement`."""
    path, cine = job.file_for(node, ".nrrd"), (yield from from_scene.sequence_cine(node))
    yield from aside(write_cine, path, replace(cine, grid=placement.inverse().grid(cine.grid)))
    return path


def export_segments(job: Job[Any], node: Any, names: Mapping[str, str]) -> Steps[Path]:
    """Those with `names` by their IDs, as labels 1 and up. Each is whole, as they may overlap."""
    grid, segments = from_scene.segmentation_image(node, dict.fromkeys(names, 1)).grid, []
    for label, (id_, name) in enumerate(names.items(), 1):
        yield
        mask = from_scene.segmentation_image(node, {id_: 1})
        mask = mask if mask.grid.same_as(grid) else (yield from aside(mask.nearest, grid))
        segments.append(Segment(name, cropped(mask), label=label))
    path = job.file_for(node, ".seg.nrrd")
    yield from aside(write_seg_nrrd, path, segments, grid)
    return path


def export_targets(job: Job[Any], node: Any, placement: Rigid) -> tuple[Landmarks, Path]:
    marked, path = from_scene.markups_landmarks(node), job.file_for(node, ".json")
    targets = Landmarks(marked.names, placement.inverse()(marked.points))
    write_landmarks(path, targets)
    return targets, path


def signal_options(job: Job[Any], table: Any, column: str, meaning: str) -> list[object]:
    if table is None:
        return []
    path, columns = job.file_for(table, ".csv"), {meaning: column}
    if "time_s" in from_scene.table_columns(table):
        columns["time_s"] = "time_s"
    cells = [from_scene.table_cells(table, each) for each in columns.values()]
    rows = enumerate(zip(*cells, strict=True))
    write_table(path, [{"frame": n, **dict(zip(columns, row, strict=True))} for n, row in rows])
    return ["--signal", path]


def observation_options(
    job: Job[Any], observation: Any, slices: str, placement: Rigid
) -> Steps[list[object]]:
    options: list[object] = [f"--slices={slices}"] if slices.strip() else []
    if observation is not None:
        options.append((yield from export_images(job, observation, placement)))
    return options
