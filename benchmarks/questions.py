"""What a further question costs beside Inspect AI and a bare loop, and whether that stays flat.

python benchmarks/questions.py [further] [waiting] [flat] [--inspect PYTHON]

PYTHON is the interpreter of another environment, which has `inspect-ai` and `openai`.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
from common import disk_kilobytes, print_header, print_row

ROUNDS, FEW, MANY, WORKERS = 3, 50, 1050, 16

# Each gets the server's address, the number of questions and the workers, in a folder with datasets/q.csv.
OURS = """
import sys, time
from adgtk_nb import Blueprint, Project
url, n, workers = sys.argv[1], *map(int, sys.argv[2:4])
keys = dict(agent={"id": "chat", "config": {"model": "m"}}, runtime={"base_url": url}, dataset="q")
draft = Blueprint(**keys, evaluators=sys.argv[4:] or ["includes"], limits={"max_runs": n}, timeout_seconds=60)
runs = Project().start(draft, workers=workers, resume=True).wait()
assert runs.passed.sum() == n
"""
INSPECT = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import FieldSpec, csv_dataset
from inspect_ai.scorer import includes
url, n, workers = sys.argv[1], *map(int, sys.argv[2:])
task = Task(csv_dataset("datasets/q.csv", FieldSpec(target="expected")), scorer=includes())
(log,) = eval(task, model="openai-api/local/m", model_base_url=url, max_connections=workers, display="none")
assert log.results.completed_samples == n and log.results.scores[0].metrics["accuracy"].value == 1
"""
BARE = """
import csv, sys, openai
from concurrent.futures import ThreadPoolExecutor
url, n, workers = sys.argv[1], *map(int, sys.argv[2:])
create = openai.OpenAI(base_url=url, api_key="none").chat.completions.create
def solve(row):
    reply = create(model="m", messages=[{"role": "user", "content": row["input"]}])
    return row["expected"] in reply.choices[0].message.content
assert sum(ThreadPoolExecutor(workers).map(solve, csv.DictReader(open("datasets/q.csv")))) == n
"""


async def serve(delay: float) -> None:
    """A server that costs next to nothing, in a process of its own."""
    message = {"role": "assistant", "content": "Lima"}
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    choices = [{"index": 0, "finish_reason": "stop", "message": message}]
    reply = {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": choices}
    body = json.dumps(reply | {"usage": usage}).encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while headers := (await reader.readuntil(b"\r\n\r\n")).lower():
                await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
                await asyncio.sleep(delay)
                writer.write(head + body)

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


def measure(python: str, code: str, folder: Path, *arguments: object, sample: bool = False) -> dict:
    """Seconds, and peak MB: the runner's, and all processes' shares."""
    began = time.perf_counter()
    environment = os.environ | {"LOCAL_API_KEY": "none"}
    process = psutil.Popen([python, "-c", code, *map(str, arguments)], cwd=folder, env=environment)
    runner = total = 0
    while sample and process.poll() is None:
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            total = max(total, sum(member.memory_full_info().pss for member in tree))
            runner = max(runner, process.memory_info().rss)
        time.sleep(0.25)
    assert process.wait() == 0
    return {"seconds": time.perf_counter() - began, "runner": runner / 1e6, "total": total / 1e6}


def project(home: str, questions: int) -> Path:
    folder = Path(tempfile.mkdtemp(dir=home))
    for name in ("blueprints", "datasets"):
        (folder / name).mkdir()
    rows = "".join(f"q{n},Question {n}: what is the capital of Peru?,Lima\n" for n in range(questions))
    (folder / "datasets/q.csv").write_text("id,input,expected\n" + rows)
    return folder


def further(url: str, home: str, inspect: str | None) -> None:
    tools = {"adgtk-nb": (sys.executable, OURS), "bare openai loop": (sys.executable, BARE)}
    if inspect:
        tools["Inspect AI"] = (inspect, INSPECT)
    costs = defaultdict(list)
    for _ in range(ROUNDS):
        for name, tool in tools.items():
            few, many = (measure(*tool, project(home, n), url, n, WORKERS)["seconds"] for n in (FEW, MANY))
            costs[name].append(1000 * (many - few) / (MANY - FEW))
    print_header("A further question", "ms", "Range", "Of ours")
    for name, ms in costs.items():
        ratio = median(its / ours for its, ours in zip(ms, costs["adgtk-nb"], strict=True))
        print(f"| {name} | {median(ms):.1f} | {min(ms):.1f}–{max(ms):.1f} | {ratio:.2f} |")


def waiting(url: str, home: str, inspect: str | None) -> None:
    took = measure(sys.executable, OURS, project(home, 640), url, 640, 64, sample=True)
    print(f"640 one-second requests on 64 workers: {took['seconds']:.1f} s, {took['total']:.0f} MB in all")


def flat(url: str, home: str, inspect: str | None) -> None:
    print_header("Runs", "ms a run", "Runner's MB", "ms a regrade", "kB of disk a run")
    for n in (2_000, 20_000):
        folder = project(home, n)
        made = measure(sys.executable, OURS, folder, url, n, WORKERS, sample=True)
        disk = disk_kilobytes(folder / "results")
        regraded = measure(sys.executable, OURS, folder, url, n, WORKERS, "exact_match", sample=True)
        figures = [1000 * made["seconds"] / n, made["runner"], 1000 * regraded["seconds"] / n, disk / n]
        print_row(f"{n:,}", *(f"{it:.1f}" for it in figures))


def main() -> None:
    parts = {"further": (further, 0), "waiting": (waiting, 1), "flat": (flat, 0)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--inspect", metavar="PYTHON")
    parser.add_argument("--serve", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve is not None:
        return asyncio.run(serve(options.serve))
    for part, delay in map(parts.get, options.parts):
        command = [sys.executable, __file__, "--serve", str(delay)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                with tempfile.TemporaryDirectory() as home:
                    part(server.stdout.readline().strip(), home, options.inspect)
            finally:
                server.terminate()
    return None


if __name__ == "__main__":
    main()
