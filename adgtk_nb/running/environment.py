"""The machine that makes runs: whether it can, and what to record of it."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..kernels import choose_kernel
from ..redaction import DEFAULT_KEY
from ..scenario.subprocesses import sandbox
from .jobs import Job

_PACKAGES = ("adgtk-nb", "papermill", "ipykernel", "openai", "numpy", "pandas", "torch", "transformers")
_LOCAL_EXTRA = {"airportsdata", "bm25s", "fastapi", "torch", "transformers", "uvicorn"}


def missing_requirements(jobs: list[Job]) -> list[str]:
    """What would make these jobs fail here. A plan does not depend on the machine, so it cannot know."""
    problems = [problem for job in jobs for problem in _missing(job)]
    first = jobs[0]  # they all have the same notebook and isolation
    if first.spec.sandbox:
        problems += _sandbox_problems(first)
    try:
        choose_kernel(first.source, first.kernel)
    except AdgtkError as error:
        problems.append(str(error))
    return list(dict.fromkeys(problems))


def _missing(job: Job) -> Iterator[str]:
    for name in job.spec.secrets:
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
    modules = job.launch.runtime.requires if job.launch else ()
    absent = [name for name in modules if not util.find_spec(name.partition(".")[0])]
    if job.launch and absent:
        remedy = "install them"
        if _LOCAL_EXTRA.issuperset(absent):
            remedy = 'install the extra `local`: in adgtk-nb\'s checkout, pip install ".[local]"'
        yield f"runtime {job.launch.runtime.id!r} cannot import {', '.join(absent)}; {remedy}"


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

    def git(*words: str) -> bytes:
        return subprocess.check_output(["git", *words], cwd=root, stderr=subprocess.DEVNULL)

    ours = [f":!{name}" for name in ("results", "study-results", ".tracking")]
    try:
        commit = git("rev-parse", "HEAD").decode().strip()
        changes = git("--no-optional-locks", "status", "--porcelain", "--", ".", *ours)
    except (OSError, subprocess.CalledProcessError):
        return None
    return {"commit": commit, "dirty": bool(changes)}
