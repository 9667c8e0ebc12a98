"""Where the replies are that earlier runs have paid for. There is no cache: they lie in the manifests."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..scenario.rate_limit_client import agent_mark
from ..store.manifest import Manifest, is_judges, replies_in
from ..store.reading import read_attempts, read_manifest


class ReplyIndex:
    def __init__(self) -> None:
        self._folders: dict[tuple[str | None, int | None], list[str]] = defaultdict(list)
        # Runs go task by task, so each variant of a task asks for the same few manifests.
        self._read = lru_cache(maxsize=2048)(_replies_of)

    def add(self, folder: str, task_id: str | None, repetition: int | None) -> None:
        self._folders[task_id, repetition].append(folder)

    def add_run(self, folder: str, run: Manifest) -> None:
        if replies_in(run.observations):
            self.add(folder, run.task_id, run.repetition)

    def add_experiments(self, root: Path, names: list[str]) -> None:
        for folder, run in read_attempts(root, names):
            self.add_run(folder, run)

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
