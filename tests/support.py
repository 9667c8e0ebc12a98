"""Ways to lay out a project's files in a test."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
import venv
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil

from adgtk_nb.store.reading import Requests, read_runs
from adgtk_nb.store.views.derived_files import as_json

CASES = Path(__file__).parent / "cases"


def write(root, path, text):
    file = Path(root, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return file


def new_project(root):
    """What `adgtk-nb init` makes."""
    subprocess.run([sys.executable, "-m", "adgtk_nb", "init", root], check=True, capture_output=True)
    return root


def scenario(root, name, *cells, parameters=None, kernel="python3"):
    """Write a scenario notebook of code cells."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(textwrap.dedent(c)) for c in cells])
    if parameters is not None:
        cell = nbformat.v4.new_code_cell(textwrap.dedent(parameters), metadata={"tags": ["parameters"]})
        notebook.cells.insert(0, cell)
    if kernel:
        notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel, "language": "python"}
    return write(root, f"notebooks/scenarios/{name}.ipynb", nbformat.writes(notebook))


def manifests(root):
    """Every recorded run as a whole manifest, superseded ones too, by run number."""
    runs = [Requests().whole(counted.run) for counted in read_runs(Path(root), None)]
    found = [json.loads(json.dumps(as_json(run), allow_nan=False)) for run in runs]
    return sorted(found, key=lambda manifest: int(manifest["run_id"]))


def until(condition, seconds=120):
    """Wait for something that is sure to happen."""
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return result


def processes_in(folder):
    """The living processes that were started with ADGTK_NB_TEST=folder, or by one that was."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("ADGTK_NB_TEST") == str(folder) and process.pid != os.getpid():
                found.append(process)
    return found


def command(root, *arguments, **options):
    """Start `adgtk-nb` in a project, marked so that `processes_in(root)` finds all that it starts."""
    return subprocess.Popen(
        [sys.executable, "-m", "adgtk_nb", *map(str, arguments)],
        cwd=root,
        env=os.environ | {"ADGTK_NB_TEST": str(root)},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options,
    )


def toy_runtime(root, monkeypatch, more=""):
    """Describe the runtime `toy` with its plugin dimension `level`. Returns the file of its starts."""
    for name in ("toy_runtime.py", "fake_server.py"):
        shutil.copy(Path(__file__).with_name(name), root)
    descriptors = f"""
    {{kind: runtime, id: toy, modes: [runtime, router, direct], lifecycles: [managed], {more}
     base_url: "http://127.0.0.1:{{port}}/v1", command: ["{{python}}", toy_runtime.py, "{{port}}"]}}
    ---
    {{kind: plugin, id: level, signal: level}}
    ---
    {{kind: dimension, id: level, source: plugin.level, env: LEVEL, type: str}}
    """
    write(root, "registry/toy.yaml", descriptors)
    monkeypatch.setenv("STARTS", str(starts := root.parent / "starts"))
    return starts


def editable_program(tool, source):
    """The environment `tool` with the program `mine`, as `pip install -e source` leaves it."""
    venv.create(tool, symlinks=True)
    [packages] = tool.glob("lib/*/site-packages")
    origin = {"url": source.as_uri(), "dir_info": {"editable": True}}
    write(packages, "mine-1.dist-info/direct_url.json", json.dumps(origin))
    write(packages, "mine.pth", str(source / "src"))
    write(source, "src/mine/__init__.py", "print(open(__path__[0] + '/prompt.txt').read())")
    write(source, "src/mine/__main__.py", "")
    write(source, "src/mine/prompt.txt", "yes")
    write(tool, "bin/mine", f"#!{tool}/bin/python\nimport mine").chmod(0o755)
