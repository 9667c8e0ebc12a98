"""The entry point of a cold kernel (`FOLDER`) and a fork server (`FOLDER SOCKET MODULE…`)."""

import socket
import sys
from pathlib import Path

from .fork_server import serve
from .kernel_app import run_kernel

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not sys.flags.safe_path:
        del sys.path[0]  # the folder that we were started in
    if sys.argv[2:]:
        folder = serve(folder, socket.socket(fileno=int(sys.argv[2])), sys.argv[3:])
    run_kernel(folder)
