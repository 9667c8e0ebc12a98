"""The names of a project's stored files, and finding the folders of runs in our layout and in ADGTK's."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

CONFIG = "run.exp.config.yaml"
NOTEBOOK = "scenario.ipynb"
RUNS = "runs.jsonl"
REQUESTS = "requests.jsonl"
READS = "reads.jsonl"
MANIFEST = "conclusion/run.manifest.json"
CHANGES = "changes"  # the files that the agent added or changed, whole
DIFF = "workspace.diff"
WORKSPACE = "workspace"

_NUMBERED = re.compile(r"([0-9]+)(?:\.(.+))?")

Folders = dict[str, list[tuple[int, str]]]  # by experiment: each folder's number and path, in rising order


def run_folders(root: Path, experiments: Collection[str] | None = None) -> Folders:
    return folders_in(root / "results", experiments)


def folders_in(results: Path, experiments: Collection[str] | None = None) -> Folders:
    found: Folders = defaultdict(list)
    for entry in _subfolders(str(results)):
        ours = _NUMBERED.fullmatch(entry.name)
        experiment = ours[2] if ours else None
        if experiments is not None and experiment not in experiments and entry.name not in experiments:
            continue
        nested = []
        if not (experiment and Path(entry.path, CONFIG).exists()):
            numbered = ((_NUMBERED.fullmatch(inner.name), inner.path) for inner in _subfolders(entry.path))
            nested = [(int(match[1]), path) for match, path in numbered if match]
        if nested:
            found[entry.name] += nested
        elif ours and experiment:
            found[experiment].append((int(ours[1]), entry.path))
    return {name: sorted(found[name]) for name in sorted(found) if experiments is None or name in experiments}


def _subfolders(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if entry.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return []
