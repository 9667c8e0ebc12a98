"""A script that lets a command with no network reach the gateway: PORT SOCKET PROGRAM ARGUMENT…

It leaves a process behind that relays a loopback port to a Unix socket, and then becomes the program, so
that the program's status, signals and output are its own. It runs inside the sandbox, whose end also ends
the relay, and imports nothing of ours.
"""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress

CANNOT_START = "forwarder: cannot start"


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _relay(client: socket.socket, path: str) -> None:
    with suppress(OSError), client, socket.socket(socket.AF_UNIX) as gateway:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        gateway.connect(path)
        requests = threading.Thread(target=_copy, args=(client, gateway))
        requests.start()
        _copy(gateway, client)
        requests.join()


def _serve(listener: socket.socket, path: str) -> None:
    """In a session of its own and as nobody's child, so that the program neither signals nor waits for it."""
    os.setsid()
    if os.fork():
        os._exit(0)
    while True:
        client, _ = listener.accept()
        threading.Thread(target=_relay, args=(client, path)).start()


def main(port: str, path: str, program: str, *arguments: str) -> None:
    listener = socket.create_server(("127.0.0.1", int(port)))
    if os.fork() == 0:
        _serve(listener, path)
    os.wait()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(program, [program, *arguments])
    except OSError as error:
        sys.exit(f"{CANNOT_START} {program}: {error.strerror}")


if __name__ == "__main__":
    main(*sys.argv[1:])
