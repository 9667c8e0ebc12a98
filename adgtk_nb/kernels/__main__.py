"""The entry point of a cold kernel (`cold FOLDER`) and a fork server (`server FOLDER PID MODULE…`)."""

import sys
from pathlib import Path

if __name__ == "__main__":
    role, folder, *rest = sys.argv[1:]
    if not sys.flags.safe_path:
        del sys.path[0]  # the folder that we were started in
    if role == "server":
        from .server import serve

        live_in = serve(Path(folder), int(rest[0]), rest[1:])
    else:
        live_in = Path(folder)

    from .inside import live

    live(live_in)
