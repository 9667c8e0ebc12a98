"""The machine that makes runs: whether it can, and what to record of it."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any

from ...errors import AdgtkError
from ...gateway.destinations import NoDestination, destination
from ...kernels import choose_kernel
from ...scenario.commands import sandbox
from ..jobs import Job

_PACKAGES = ("adgtk-nb", "papermill", "ipykernel", "openai", "numpy", "pandas", "torch", "transformers")
_LOCAL_EXTRA = {"airportsdata", "bm25s", "fastapi", "torch", "transformers", "uvicorn"}


def missing_requirements(jobs: list[Job]) -> list[str]:
    """What would make these jobs fail here. A plan does not depend on the machine, so it cannot know."""
    problems = [problem for job in jobs for problem in _missing(job)]
    if any(map(_needs_sandbox, jobs)) and (cause := sandbox.unavailable()):
        problems.append(
            f"commands run in a sandbox, but {cause}; to run them as you, with your files, "
            "set `isolation: {sandbox: none}`"
        )
    try:  # they all have the same notebook
        choose_kernel(jobs[0].notebook.source, jobs[0].notebook.kernel)
    except AdgtkError as error:
        problems.append(str(error))
    return list(dict.fromkeys(problems))


def _missing(job: Job) -> Iterator[str]:
    for name in job.spec.secrets:
        if not os.environ.get(name):
            yield f"the variable {name} is not set; set it before the execution starts"
    for name, api in job.needs_endpoint.items():
        try:
            destination(api, None, {**os.environ, **job.notebook.environment})
        except NoDestination as error:
            yield f"{name!r}: {error}"
    if job.runtime and not job.launch and "{port}" in str(job.runtime.base_url):
        yield f"nothing fills {{port}} in the external runtime {job.runtime.id!r}; give `runtime.base_url`"
    modules = job.launch.runtime.requires if job.launch else ()
    absent = [name for name in modules if not util.find_spec(name.partition(".")[0])]
    if job.launch and absent:
        remedy = "install them"
        if _LOCAL_EXTRA.issuperset(absent):
            remedy = 'install the extra `local`: in adgtk-nb\'s checkout, pip install ".[local]"'
        yield f"runtime {job.launch.runtime.id!r} cannot import {', '.join(absent)}; {remedy}"


def _needs_sandbox(job: Job) -> bool:
    spec = job.spec
    components = filter(None, [spec.agent, *spec.evaluators, *spec.nested.values()])
    return spec.sandbox and any(each.builtin and each.id in ("command", "pytest") for each in components)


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
