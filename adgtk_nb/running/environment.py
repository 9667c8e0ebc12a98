"""The machine that makes runs: whether it can, and what to record of it."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..kernels import check_kernel
from ..redaction import DEFAULT_KEY
from ..scenario.subprocesses import sandbox
from .jobs import Job

_PACKAGES = ("adgtk-nb", "papermill", "ipykernel", "openai", "numpy", "pandas", "torch", "transformers")
_LOCAL_EXTRA = {"airportsdata", "bm25s", "fastapi", "torch", "transformers", "uvicorn"}


def missing_requirements(jobs: Iterable[Job]) -> list[str]:
    """What would make these jobs fail here. A plan does not depend on the machine, so it cannot know."""
    alike = {
        repr((job.runtime, bool(job.launch), job.required, job.needs_endpoint, job.source)): job
        for job in jobs
    }
    return list(dict.fromkeys(problem for job in alike.values() for problem in _missing(job)))


def _missing(job: Job) -> Iterator[str]:
    for name in job.required:
        if not os.environ.get(name):
            yield f"the variable {name} is not set; set it before the execution starts"
    if not (os.environ.get("OPENAI_BASE_URL") or os.environ.get(DEFAULT_KEY)):
        for name in job.needs_endpoint:
            yield (
                f"{name!r} has no server to call; add `runtime: {{base_url: …}}` to the blueprint, "
                f"or set OPENAI_BASE_URL or {DEFAULT_KEY}"
            )
    if job.runtime and not job.launch and "{port}" in str(job.runtime.base_url):
        yield f"nothing fills {{port}} in the external runtime {job.runtime.id!r}; give `runtime.base_url`"
    if job.launch and (
        absent := [m for m in job.launch.runtime.requires if not util.find_spec(m.partition(".")[0])]
    ):
        remedy = "install them"
        if _LOCAL_EXTRA.issuperset(absent):
            remedy = 'install the extra `local`: in adgtk-nb\'s checkout, pip install ".[local]"'
        yield f"runtime {job.launch.runtime.id!r} cannot import {', '.join(absent)}; {remedy}"
    if job.spec.sandbox:
        yield from _sandbox_problems(job)
    try:
        check_kernel(job.source, job.kernel)
    except AdgtkError as error:
        yield str(error)


def _sandbox_problems(job: Job) -> Iterator[str]:
    if not shutil.which("bwrap"):
        yield "the sandbox bubblewrap (bwrap) is not installed; install it, which needs Linux"
        return
    with tempfile.TemporaryDirectory() as folder:
        trial = [*sandbox(Path(folder), Path(folder), job.spec.network, []), "/usr/bin/env"]
        done = subprocess.run(trial, capture_output=True, text=True, errors="replace")
    if done.returncode:
        yield f"bubblewrap cannot make a sandbox here ({done.stderr.strip()}); allow user namespaces"


def software() -> dict[str, Any]:
    versions = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {"python": platform.python_version(), "platform": sys.platform, "packages": versions}


def git_state(root: Path) -> dict[str, Any] | None:
    """None outside a repository, or before its first commit."""

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=root, capture_output=True, check=True).stdout.decode(
            errors="replace"
        )

    ours = [f":!{name}" for name in ("results", "study-results", ".tracking")]
    try:
        commit = git("rev-parse", "HEAD").strip()
        return {
            "commit": commit,
            "dirty": bool(git("--no-optional-locks", "status", "--porcelain", "--", ".", *ours)),
        }
    except (OSError, subprocess.CalledProcessError):
        return None
