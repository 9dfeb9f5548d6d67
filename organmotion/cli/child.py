"""The command line as Slicer starts it: by path, from wherever the extension lies."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2])
    from organmotion.cli.app import main
    from organmotion.progress import LINES_VARIABLE

    os.environ[LINES_VARIABLE] = "1"
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    main()
