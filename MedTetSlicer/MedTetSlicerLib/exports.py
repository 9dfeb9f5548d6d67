"""The files and options by which the scene's nodes reach the engine."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from organmotion.geometry.rigid import Rigid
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
