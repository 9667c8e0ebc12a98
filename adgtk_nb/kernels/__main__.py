"""The entry point of a cold kernel (`cold FOLDER`) and a fork server (`server FOLDER PID MODULE…`)."""

import sys
from pathlib import Path

if __name__ == "__main__":
    role, folder, *rest = sys.argv[1:]
    if not sys.flags.safe_path:
        del sys.path[0]  # the folder that we were started in
    if role == "server":
        from .fork_server import serve

        folder = str(serve(Path(folder), int(rest[0]), rest[1:]))  # returns in each forked kernel

    from .kernel_app import run_kernel

    run_kernel(Path(folder))
