"""Where the replies are that earlier runs have paid for. There is no cache: they lie in the manifests."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

from ..errors import AdgtkError
from ..scenario.rate_limit_client import agent_mark
from ..store.manifest import Manifest, is_judges, replies_in
from ..store.reading import read_attempts, read_manifest
from .resume import ResumePlan


class ReplyIndex:
    """Those of the experiments that `reuse` names and, under `resume`, the experiment's own."""

    def __init__(self, resume: ResumePlan) -> None:
        self._folders: dict[tuple[str | None, int | None], list[str]] = defaultdict(list)
        # Runs go task by task, so each variant of a task asks for the same few manifests.
        self._read = lru_cache(maxsize=2048)(_replies_of)
        for folder, run in read_attempts(resume.experiment.root, resume.experiment.blueprint.reuse):
            self.add(folder, run)
        if resume.resume:
            for earlier in resume.earlier:
                if earlier.has_replies:
                    self._folders[earlier.key.task_id, earlier.key.repetition].append(earlier.folder)

    def add(self, folder: str, run: Manifest) -> None:
        if replies_in(run.observations):
            self._folders[run.task_id, run.repetition].append(folder)

    def for_run(self, task_id: str | None, repetition: int | None) -> dict[str, Any]:
        """All that a run on this task could reuse, by the digest of the request, and whose they are."""
        replies: dict[str, Any] = {}
        for folder in self._folders.get((task_id, repetition), ()):
            replies |= self._read(folder)
        return replies


def _replies_of(folder: str) -> dict[str, Any]:
    try:
        run = read_manifest(folder)
    except AdgtkError:  # removed or damaged since
        return {}
    if not run:
        return {}
    agent = run.config_snapshot.get("agent")
    asked = any("request_digest" in turn and not is_judges(turn) for turn in run.turns)
    return replies_in(run.observations) | ({agent_mark(agent["id"]): None} if agent and asked else {})
