"""What many short runs cost to store, to read and to resume, beside another version of adgtk-nb.

    python benchmarks/store.py --against ../release/.venv/bin/python

Each version makes its own project against a loopback server that answers at once.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import common

NAME = "sums"
BLUEPRINT = """\
agent: {{id: chat, config: {{model: instant}}}}
runtime: {{base_url: "{url}"}}
dataset: sums
factors:
  dimensions:
    agent.system: {{none: null, terse: Answer in a few words.}}
evaluators: [includes]
limits: {{max_runs: {runs}}}
"""
PRICES = "prices: {instant: {input: 0.15, output: 0.60}}\n"
REPLY = {
    "id": "reply",
    "object": "chat.completion",
    "created": 0,
    "model": "instant",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "It is 42."}}
    ],
    "usage": {"prompt_tokens": 12, "completion_tokens": 4, "total_tokens": 16},
}


class InstantModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps(REPLY).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: Any) -> None:
        pass


@contextmanager
def instant_model() -> Iterator[str]:
    """The address of a server that lives as long as the block."""
    with ThreadingHTTPServer(("127.0.0.1", 0), InstantModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def load(root: str) -> int:
    from adgtk_nb import Project

    return len(Project(root).runs(NAME))


def resume(root: str) -> int:
    from adgtk_nb import Project

    return len(Project(root).run(NAME, workers=4, resume=True))


def seconds(action_name: str, root: str, small_root: str) -> tuple[float, float]:
    """By the clock and of processor time. The same action on a small project does the imports first."""
    action = {"load": load, "resume": resume}[action_name]
    action(small_root)
    began = time.perf_counter()
    processor = common.timed(lambda: action(root))
    return time.perf_counter() - began, processor


def call(python: str, function: Callable[..., Any], *arguments: str | Path) -> Any:
    """What a function of this file returns in a new process of that interpreter."""
    message = json.dumps([Path(__file__).stem, function.__name__, list(map(str, arguments))])
    output = subprocess.check_output([python, common.__file__, message], text=True)
    result, _peak_memory = json.loads(output.splitlines()[-1])
    return result


def build(python: str, root: Path, runs: int) -> None:
    """Make a project of that many runs, unless it is there. It gets its name only once it is whole."""
    if root.exists():
        return
    draft = root.with_name(f"{root.name}-unfinished")
    shutil.rmtree(draft, ignore_errors=True)
    for folder in ("blueprints", "datasets"):
        (draft / folder).mkdir(parents=True)
    rows = [f"t{number},What is {number} plus 7?,{number + 7}\n" for number in range(runs // 2)]
    (draft / "datasets/sums.csv").write_text("id,input,expected\n" + "".join(rows))
    with instant_model() as url:
        (draft / f"blueprints/{NAME}.yaml").write_text(BLUEPRINT.format(url=url, runs=runs))
        made = call(python, resume, draft)
    assert made == runs, f"{made} runs were made, not {runs}"
    draft.rename(root)


def file_versions(root: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


def measure(python: str, built: Path, runs: int) -> dict[str, float]:
    """The figures of one version. It works on a copy, so that a kept project stays as it was built."""
    figures = {
        "files": len(file_versions(built)),
        "bytes on disk per run": common.disk_kilobytes(built) * 1000 / runs,
    }
    with tempfile.TemporaryDirectory() as folder:
        root, small_root = Path(folder, "copy"), Path(folder, "small")
        subprocess.run(["cp", "-a", built, root], check=True)  # unlike copytree, it keeps hard links
        build(python, small_root, 2)
        for action_name, title in [("load", "`lab.runs`"), ("resume", "a resume with nothing to do")]:
            clock, processor = zip(
                *[call(python, seconds, action_name, root, small_root) for _ in range(3)], strict=True
            )
            figures[f"seconds of {title}"] = min(clock)
            figures[f"processor seconds of {title}"] = min(processor)
        with (root / f"blueprints/{NAME}.yaml").open("a") as blueprint:
            blueprint.write(PRICES)
        before = file_versions(root)
        call(python, resume, root)
        figures["files rewritten or added for `prices`"] = len(file_versions(root) - before)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", required=True, metavar="PYTHON", help="the other version's interpreter")
    parser.add_argument("--runs", type=int, default=20_000, help="an even number: each task has two variants")
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="DIR",
        help="keep the projects in DIR/other-RUNS and DIR/this-RUNS; delete one to have it made again",
    )
    options = parser.parse_args()
    if options.runs < 2 or options.runs % 2:
        parser.error("--runs must be an even number, 2 or more")

    figures = {}
    with tempfile.TemporaryDirectory() as temporary:
        for version, python in [("other", options.against), ("this", sys.executable)]:
            root = Path(options.keep or temporary, f"{version}-{options.runs}")
            build(python, root, options.runs)
            figures[version] = measure(python, root, options.runs)

    common.print_header(f"{options.runs:,} runs", "other version", "this version", "other / this")
    for title, other in figures["other"].items():
        this = figures["this"][title]
        digits = 2 if "seconds" in title else 0
        ratio = f"{other / this:,.1f}" if this else "-"
        common.print_row(title, f"{other:,.{digits}f}", f"{this:,.{digits}f}", ratio)


if __name__ == "__main__":
    main()
