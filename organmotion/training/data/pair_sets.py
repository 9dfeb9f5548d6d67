"""Data for registration: pairs of scans, and label maps that are paired with each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from organmotion.errors import InputError, Problems
from organmotion.io.data_sets.pair_folders import SIDES, images_in, landmarks_in
from organmotion.io.images import read_image, read_labels
from organmotion.io.text.landmarks import read_landmark_pairs
from organmotion.io.text.manifests import read_manifest
from organmotion.progress import Progress
from organmotion.training.data.dataset import fingerprint
from organmotion.training.data.layouts import Entry, assign_splits, list_entries, split_in

_LANDMARKS = [f"{side}_landmarks" for side in SIDES]


@dataclass(frozen=True)
class ScanPair:
    """The files of one registration pair. Fixed, and then moving."""

    name: str
    images: list[Path]
    landmarks: list[Path]


def _listed(manifest: Path, problems: Problems) -> list[tuple[Entry, ScanPair]]:
    found = []
    for row in read_manifest(manifest, SIDES, ("case", "patient", "split", *_LANDMARKS)):
        images, marks = (
            [p for c in columns if (p := row.path(c))] for columns in (SIDES, _LANDMARKS)
        )
        with problems.collecting():
            if len(images) < 2:
                raise InputError(f"{row}: needs both a fixed and a moving scan.")
            name = row.text("case") or row.text("patient") or row.text("fixed")
            entry = Entry(row.text("patient") or name, images[0], images[1], split_in(row))
            found.append((entry, ScanPair(name, images, marks)))
    return found


@dataclass(frozen=True)
class PairSet:
    """A checked set of registration pairs and label maps."""

    pairs: list[ScanPair]
    maps: list[Path]

    @classmethod
    def checked(
        cls, paths: Sequence[Path], split: str, progress: Progress, landmarks: bool = False
    ) -> PairSet:
        """Pair folders and label maps that are named one by one are all taken.

        Of a manifest of pairs, or of the label maps in nnU-Net's layout, only `split` is.
        """
        problems = Problems(paths[0])
        found: list[tuple[Entry, ScanPair | Path]] = []
        for path in paths:
            with problems.collecting():
                if path.suffix.lower() in (".csv", ".tsv", ".txt"):
                    found += _listed(path, problems)
                elif (path / "imagesTr").is_dir():
                    found += [(entry, entry.labels) for entry in list_entries(path, problems)]
                elif path.is_dir():
                    pair = ScanPair(
                        path.name, images_in(path), landmarks_in(path) if landmarks else []
                    )
                    found.append((Entry(str(path), path, path, split), pair))
                else:
                    found.append((Entry(str(path), path, path, split), path))
        splits = assign_splits([entry for entry, _ in found], problems)
        seen: dict[bytes, tuple[Path, str]] = {}
        with progress.stage("check"):
            for number, (entry, item) in enumerate(found):
                progress.advance(number / len(found))
                own, is_pair = splits[entry.patient], isinstance(item, ScanPair)
                for file in item.images if isinstance(item, ScanPair) else [item]:
                    with problems.collecting():
                        scan = fingerprint(read_image(file) if is_pair else read_labels(file))
                        if seen.setdefault(scan, (file, own))[1] != own:
                            words = "{}: is in {}, but is the same scan as {} in {}."
                            raise InputError(words.format(file, own, *seen[scan]))
                if landmarks and isinstance(item, ScanPair) and split in (own, "all"):
                    with problems.collecting():
                        if len(item.landmarks) < 2:
                            raise InputError(f"{item.name}: needs {' and '.join(_LANDMARKS)}.")
                        read_landmark_pairs(item.landmarks[0], item.landmarks[1])
        problems.raise_all()
        chosen = [item for entry, item in found if split in (splits[entry.patient], "all")]
        if not chosen:
            raise InputError(f"{paths[0]}: has nothing in the {split} split.")
        return cls(
            [i for i in chosen if isinstance(i, ScanPair)],
            [i for i in chosen if isinstance(i, Path)],
        )
