"""Running an agent's or an evaluator's command, in the sandbox unless the blueprint turns that off."""

import errno
import os
import re
import shutil
import site
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple
from urllib.parse import urlsplit

import psutil

from ...errors import AdgtkError
from ...redaction import secret_names
from ..context import run_context
from ..spec import SPEC_VARIABLE, RunSpec
from . import forwarder, sandbox

LARGEST_OUTPUT = 16_000_000

_HARMLESS = ("PATH", "LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR")
_SDK_KEYS = ("OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


class NotStarted(AdgtkError):
    """The program is absent or cannot be executed."""


class Finished(NamedTuple):
    status: int
    stopped: str  # why it was killed, if it was
    stdout: str
    stderr: str

    @property
    def output_tail(self) -> str:
        return (self.stderr.strip() or self.stdout.strip())[-1000:]


def execute(
    argv: list[str],
    cwd: Path,
    *,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    readable: Iterable[Path] = (),
    timeout: float | None = None,
    trusted: bool = False,
) -> Finished:
    """Only a `trusted` command, an agent, gets the declared secrets, and the gateway with no network.

    `readable` files show in the sandbox too.
    """
    spec = run_context().spec
    env = _environment(spec, trusted) | dict(variables or {})
    program = shutil.which(cwd / argv[0] if os.sep in argv[0] else argv[0], path=env["PATH"])
    if program is None:
        raise NotStarted(f"the command {argv[0]!r} was not found; install it or give its full path")
    words = [str(program), *argv[1:]]
    if spec.sandbox:
        files = [Path(program), *_other_programs(argv, env["PATH"]), *readable]
        words = [shutil.which("bwrap") or "bwrap", *_confinement(spec, cwd, files, trusted), *words]
    # Files, not pipes: a pipe stays open for as long as a child that the command left behind.
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        try:
            process = subprocess.Popen(words, cwd=cwd, env=env, stdin=given, stdout=out, stderr=err)
        except OSError as error:
            if error.errno == errno.E2BIG:  # of this task only, so the execution goes on
                raise AdgtkError("an argument is too long; let the command read standard input") from None
            raise NotStarted(f"the command {argv[0]!r} cannot start: {error.strerror}") from None
        stopped = _wait(process, timeout, [out, err])
        done = Finished(process.wait(), stopped, _text(out), _text(err))
    if spec.sandbox and done.status == 1 and done.stderr.startswith(("bwrap: ", forwarder.CANNOT_START)):
        raise NotStarted(f"the command {argv[0]!r} cannot start in the sandbox: {done.output_tail}")
    return done


def _confinement(spec: RunSpec, cwd: Path, files: list[Path], trusted: bool) -> list[str]:
    """The words between `bwrap` and the command."""
    root, gateway, relay = spec.project_root, spec.gateway, []
    shown = [*sandbox.needed_by(files, root), *(root / name for name in spec.inputs)]
    if trusted and gateway and gateway.socket:
        port = str(urlsplit(gateway.url).port)
        relay = [sys.executable, "-I", "-S", forwarder.__file__, port, gateway.socket]
        shown += [Path(forwarder.__file__), Path(gateway.socket)]
    return [*sandbox.options(root, cwd, spec.network, shown), *relay]


def _wait(process: subprocess.Popen[bytes], timeout: float | None, outputs: list[IO[bytes]]) -> str:
    """Until it ends or passes a limit. Says which limit."""
    began, stopped = time.monotonic(), ""
    while not stopped and process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
        if any(os.fstat(file.fileno()).st_size > LARGEST_OUTPUT for file in outputs):
            stopped = f"printed more than the limit of {LARGEST_OUTPUT // 10**6} MB"
        elif process.returncode is None and timeout is not None and time.monotonic() - began > timeout:
            stopped = f"took more than {timeout:g} s"
    if process.returncode is None:
        first = psutil.Process(process.pid)
        for member in [first, *first.children(recursive=True)]:
            with suppress(psutil.Error):
                member.kill()
    return stopped


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(LARGEST_OUTPUT).decode(errors="replace")


def _environment(spec: RunSpec, trusted: bool) -> dict[str, str]:
    passed = {*_HARMLESS, *spec.declared} if spec.sandbox else set(os.environ)
    keys = set(spec.secrets).difference(spec.declared) if trusted else {*spec.secrets, *secret_names()}
    withheld = {SPEC_VARIABLE, *_SDK_KEYS, *keys}
    env = {name: os.environ[name] for name in passed - withheld if name in os.environ}
    # `python` and what is installed beside it are found even if the environment was never activated.
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env.get("PATH", os.defpath)])
    env["PYTHONUTF8"] = "1"  # we read its output as UTF-8, which Windows would not send
    if spec.sandbox:
        env |= {"HOME": "/tmp", "PYTHONUSERBASE": site.getuserbase()}
    return env


def _other_programs(argv: list[str], path: str) -> Iterator[Path]:
    """Those that it may start: node, which npm's programs ask for, and the `agent` of `timeout 9 agent`."""
    first_words = (re.match(r"[\w.-]{1,40}(?=\s|$)", word) for word in argv[1:])
    names = {"node", *(match[0] for match in first_words if match)}
    return map(Path, filter(None, (shutil.which(name, path=path) for name in names)))
