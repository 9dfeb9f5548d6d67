"""Files as release 0.2.0 stored them. `write_with_0_2_0.py` says how they were made."""

import json
import tarfile
from pathlib import Path


def unpack(folder):
    """Returns the values that the release itself got from the files."""
    with tarfile.open(Path(__file__).with_name("release_0_2_0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "values.json").read_text())
