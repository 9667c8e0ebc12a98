"""A real Dask scheduler and worker processes on loopback. The workers cannot see the project's folder."""

import os
import shutil
import subprocess
import sys
import time
from collections import Counter

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import (
    CASES,
    command,
    editable_program,
    manifests,
    processes_in,
    scenario,
    toy_runtime,
    until,
    write,
)

from adgtk_nb import AdgtkError, Blueprint, Project

pytestmark = pytest.mark.slow

SAME = [
    "task_id",
    "variant_id",
    "repetition",
    "seed",
    "config_hash",
    "setup_hash",
    "outcome",
    "passed",
    "output",
]
KEY = "sk-only-the-workers-know"


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    """A folder that is empty as the workers see it."""
    if subprocess.run("unshare -rm mount -t tmpfs none /mnt", shell=True, capture_output=True).returncode:
        pytest.skip("hiding a folder needs Linux's user namespaces")
    return tmp_path_factory.mktemp("projects")


@pytest.fixture(scope="module")
def cluster(hidden, tmp_path_factory):
    scratch, workers = tmp_path_factory.mktemp("workers"), []
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler,
        Client(scheduler, set_as_default=False) as client,
    ):

        def add_worker():
            options = (
                "--no-nanny --nthreads 2 --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
            )
            line = f'mount -t tmpfs none "$1" && exec "$0" -m dask worker "$2" {options} --local-directory .'
            words = ["unshare", "-rm", "sh", "-c", line, sys.executable, hidden, scheduler.scheduler_address]
            variables = {"WORKER_KEY": KEY, "STARTS": str(scratch / "starts"), "ADGTK_NB_TEST": str(scratch)}
            workers.append(subprocess.Popen(words, cwd=scratch, env=os.environ | variables))

        add_worker(), add_worker()
        client.wait_for_workers(2, timeout=120)
        yield client, workers, add_worker
        for worker in workers:
            worker.kill()
            worker.wait()
    until(lambda: not processes_in(scratch))


@pytest.fixture
def far(hidden, request):
    return Project(shutil.copytree(CASES / "lab", hidden / request.node.name[:40]))


def comparable(runs):
    columns = SAME + [name for name in runs if name.startswith(("factor_", "metric_", "verification"))]
    return runs[columns].sort_values(SAME[:3]).reset_index(drop=True)


def test_the_table_equals_the_local_one_though_a_worker_is_killed(cluster, far, tmp_path, monkeypatch):
    client, workers, add_worker = cluster
    toy_runtime(far.root, monkeypatch)
    write(far.root, "helpers/words.py", "SUFFIX = '!'")
    write(far.root, "notes/hint.txt", "hint")
    write(far.root, "private.txt", "not pinned")
    code = """
    import pathlib, time
    from adgtk_nb import current_run
    from helpers.words import SUFFIX
    run = current_run()
    time.sleep(0.2)
    (run.folders.other / "seen.txt").write_text(str((run.project_root / "private.txt").exists()))
    run.finish(run.evaluate(run.ask(run.task.expected + pathlib.Path("notes/hint.txt").read_text() + SUFFIX)))
    """
    scenario(far.root, "asks", code)
    keys = {"dataset": "capitals", "inputs": ["notes"], "evaluators": ["includes"], "repetitions": 4}
    far.save(
        Blueprint(factory_id="asks", runtime="toy", factors={"dimensions": {"level": ["a", "b"]}}, **keys),
        "x",
    )
    local = Project(shutil.copytree(far.root, tmp_path / "local")).run("x", workers=2)

    execution = far.start("x", executor=client)
    until(lambda: execution.progress.finished >= 5 or execution.progress.ended)
    workers[0].kill()
    add_worker()
    remote = execution.wait()

    pd.testing.assert_frame_equal(comparable(remote), comparable(local))
    assert Counter(remote.verification) == {"verified": 24}
    assert len(manifests(far.root)) == len(list(far.root.glob("results/*/scenario.ipynb"))) == 24
    assert {path.read_text() for path in far.root.glob("results/*/other/seen.txt")} == {"False"}
    assert list(far.root.glob(".tracking/logs/*/*/toy-*.log"))
    client.wait_for_workers(2, timeout=120)


def test_secrets_come_from_the_workers_and_limits_hold_across_them(cluster, far, server):
    server.reply = lambda body: time.sleep(0.6) or KEY
    runtime = {
        "base_url": server.url,
        "api_key_env": "WORKER_KEY",
        "max_concurrency": 1,
        "requests_per_minute": 60,
    }
    runs = far.run(Blueprint(agent="chat", runtime=runtime, repetitions=8), executor=cluster[0])
    assert runs.output.tolist() == ["[secret WORKER_KEY]"] * 8
    assert {call["headers"]["Authorization"] for call in server.calls} == {f"Bearer {KEY}"}
    assert all(one["end"] <= next["start"] for one, next in zip(server.calls, server.calls[1:], strict=False))
    assert server.calls[-1]["start"] - server.calls[1]["start"] > 5
    assert not [path for path in far.root.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_budget_holds_and_the_command_resumes_on_the_scheduler(cluster, far, server):
    keys = {"agent": {"id": "chat", "config": {"model": "m"}}, "runtime": {"base_url": server.url}}
    keys |= {"prices": {"m": {"input": 1e5, "output": 0}}, "repetitions": 12}
    far.save(Blueprint(**keys, limits={"max_cost": 2}), "paid")
    runs = far.run("paid", executor=cluster[0])
    assert 2 <= (runs.outcome == "completed").sum() == len(server.calls) <= 2 + 3
    far.save(Blueprint(**keys), "paid")
    process = command(far.root, "run", "paid", "--resume", "--scheduler", cluster[0].scheduler.address)
    said = process.communicate()[0]
    assert (process.returncode, len(far.runs()), len(server.calls)) == (0, 12, 12), said


def test_task_folders_and_classes_travel(cluster, far):
    write(far.root, "datasets/fix/one/description.md", "Fix it.")
    write(far.root, "datasets/fix/one/task.yaml", "id: one")
    write(far.root, "datasets/fix/one/workspace/value.py", "VALUE = 1")
    write(far.root, "datasets/fix/one/solution/value.py", "VALUE = 2")
    write(
        far.root,
        "datasets/fix/one/hidden_tests/test_it.py",
        "import value\ndef test(): assert value.VALUE == 2",
    )
    agent = """
    from adgtk_nb import register_to_factory

    @register_to_factory(group="agent")
    class Mine:
        factory_id = "mine"

        def solve(self, task):
            open("value.py", "w").write("VALUE = 1 + 1")
            return "done"
    """
    write(far.root, "bootstrap.py", agent)
    factors = {"dimensions": {"agent": ["reference", "noop", "mine"]}}
    runs = far.run(Blueprint(dataset="fix", evaluators=["pytest"], factors=factors), executor=cluster[0])
    assert runs.set_index("factor_agent").verdict.to_dict() == {
        "reference": "pass",
        "noop": "fail",
        "mine": "pass",
    }


def test_a_program_outside_the_project_is_the_workers_own(cluster, far, tmp_path):
    editable_program(tmp_path / "tool", tmp_path / "source")
    command = {"id": "command", "config": {"command": [f"{tmp_path}/tool/bin/mine"]}}
    blueprint = Blueprint(agent=command, evaluators=[command])
    runs = far.run(blueprint, executor=cluster[0])
    assert (runs.output[0], runs.verdict[0], far.plan(blueprint).outlook.to_regrade) == ("yes", "pass", 0)


def test_cancel_reaches_the_workers(cluster, far, server):
    code = "import time; from adgtk_nb import current_run; current_run().ask('here'); time.sleep(999)"
    scenario(far.root, "blocks", code)
    draft = Blueprint(factory_id="blocks", runtime={"base_url": server.url}, repetitions=9)
    execution = far.start(draft, executor=cluster[0], workers=2)
    until(lambda: len(server.calls) == 2)
    execution.cancel()
    assert execution.runs.outcome.tolist() == ["cancelled"] * 2
    assert until(
        lambda: not any(cluster[0].run(lambda dask_worker: dask_worker.state.executing_count).values())
    )


def test_a_workers_full_disk_stops_the_execution_and_a_resume_completes_it(lab, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, set_as_default=False, **loopback) as client:
        with monkeypatch.context() as patch, pytest.raises(AdgtkError, match=r"Dask could not.*No space"):
            patch.setattr("adgtk_nb.running.cluster.pack_folder", full)
            lab.run(Blueprint(factory_id="score"), executor=client)
        assert lab.run(Blueprint(factory_id="score"), executor=client).outcome.tolist() == ["completed"]


def test_what_a_worker_lacks_is_said_before_the_first_run(cluster, far, monkeypatch):
    monkeypatch.setenv("CLIENT_KEY", "only here")
    with pytest.raises(AdgtkError, match="on a worker, the variable CLIENT_KEY is not set"):
        far.run(Blueprint(factory_id="score", secrets=["CLIENT_KEY"]), executor=cluster[0])
    with pytest.raises(AdgtkError, match="takes a Dask Client"):
        far.run("depth", executor="tcp://127.0.0.1:1")
