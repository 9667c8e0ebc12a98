"""Where a command's program is installed, and which of that is the user's own code."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from .imports import reached_files


def links(path: Path) -> Iterator[Path]:
    """A program by each of its names."""
    yield path
    if path.is_symlink() and path.exists():
        yield from links(Path(os.path.normpath(path.parent.resolve() / path.readlink())))


def editable_sources(prefix: Path) -> Iterator[Path]:
    """The folders that `pip install -e` put into this Python environment."""
    for file in prefix.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
        origin = json.loads(file.read_bytes())
        if origin.get("dir_info", {}).get("editable"):
            yield Path(url2pathname(urlsplit(origin["url"]).path))


def started_packages(words: Sequence[str], scripts: list[Path], root: Path) -> Iterator[Path]:
    """The editable packages that a command's programs and scripts import, and those that `-m` names."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    found = (shutil.which(word.replace("{project}", str(root)), path=path) for word in words)
    programs = [name for program in found if program for name in links(Path(program))]
    entries = [file for file in programs if file.stat().st_size < 10_000]  # as pip writes them
    sources = [file.read_bytes() for file in [*entries, *scripts]]
    named: list[str | bytes] = [
        f"import {name}.__main__" for option, name in pairwise(words) if option == "-m"
    ]
    tops = {root: named}
    for prefix in sorted({Path(sys.prefix), *(program.parent.parent for program in programs)}):
        for source in editable_sources(prefix):
            tops[source] = tops[source / "src"] = [*named, *sources]
    for top, texts in tops.items():
        files = reached_files([(text, top) for text in texts], top, skip=())
        yield from sorted({top / file.relative_to(top).parts[0] for file in files})
