"""The worker that Slicer starts, by path: it runs one request after another, and so stays warm.

Each line of standard input is a JSON object, whose `kind` says what it asks for:
- `command`: run `organmotion` with its `arguments`;
- `live`: run a live view with its `settings`.
Any other object steers a live view, and is dropped if that has already ended.

The worker's one argument is a folder of packages that come before the interpreter's own, or blank.
"""

import json
import os
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import Any


def _hear(requests: SimpleQueue[Any]) -> None:
    # On Windows, loading numpy hangs while a thread waits on descriptor 0.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        for line in os.fdopen(pipe, "rb"):
            requests.put(json.loads(line))
        # The parent has cancelled, or is gone.
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()


def _serve() -> None:
    requests: SimpleQueue[Any] = SimpleQueue()
    _hear(requests)
    from organmotion.cli.app import main, plain_errors
    from organmotion.cli.shared import tell_parent, tell_progress

    tell_parent(pid=os.getpid())
    while True:
        request = requests.get()
        try:
            if request.get("kind") == "command":
                main(request["arguments"], tell_progress)
            elif request.get("kind") == "live":
                from organmotion.cli.worker.live_view import serve_live_view

                with plain_errors():
                    serve_live_view(request["settings"], requests)
                sys.exit(0)
        except SystemExit as done:
            sys.stderr.flush()
            tell_parent(status=done.code or 0)


if __name__ == "__main__":
    sys.path[:1] = [str(Path(__file__).resolve().parents[3]), *filter(None, sys.argv[1:])]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    _serve()
