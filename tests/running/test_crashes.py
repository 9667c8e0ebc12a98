import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from support import command, manifests, processes_in, scenario, toy_runtime, until, write

from adgtk_nb import AdgtkError, Blueprint, Project


@pytest.mark.slow
def test_kills_at_many_points_lose_no_run_repeat_none_and_leave_no_process(empty, monkeypatch):
    toy_runtime(empty.root, monkeypatch)
    factors = {"dimensions": {"level": ["a", "b"]}}
    empty.save(Blueprint(agent="chat", runtime="toy", factors=factors, repetitions=150), "long")
    dice, finished = random.Random(8), {}

    def recorded():
        return sum(path.read_bytes().count(b"\n") for path in empty.root.glob("results/*/runs.jsonl"))

    for _ in range(12):
        goal = recorded() + dice.choice([0, 1, 1, 10, 20, 30])
        process = command(empty.root, "run", "long", "--resume", "--workers", 3, stdout=subprocess.DEVNULL)
        until(lambda: recorded() >= goal or process.poll() is not None)  # noqa: B023
        time.sleep(dice.uniform(0, 0.05))
        process.kill()
        process.wait()
        until(lambda: not processes_in(empty.root), 30)
        finished |= {it["run_id"]: it for it in manifests(empty.root) if it["outcome"] == "completed"}

    runs = empty.run("long", workers=3)
    assert 0 < len(finished) < 300
    assert runs.equals(empty.runs())
    assert Counter(runs.outcome) == {"completed": 300}
    assert len(runs.drop_duplicates(["variant_id", "repetition"])) == 300
    completed = {it["run_id"]: it for it in manifests(empty.root) if it["outcome"] == "completed"}
    assert len(completed) == 300
    assert {id: completed[id] for id in finished} == finished
    assert list((empty.root / "results").rglob(".*")) == []


def test_an_answer_that_came_before_the_kill_is_graded_and_not_bought_again(empty, server):
    grader = """
import pathlib, time
from adgtk_nb import register_to_factory

@register_to_factory(group="evaluator")
def slow(task, answer):
    mark = pathlib.Path(__file__).with_name("grading")
    if not mark.exists():
        mark.touch()
        time.sleep(999)
    return True
"""
    (empty.root / "bootstrap.py").write_text(grader)
    empty.save(Blueprint(agent="chat", runtime={"base_url": server.url}, evaluators=["slow"]), "one")
    process = command(empty.root, "run", "one", stdout=subprocess.DEVNULL)
    until((empty.root / "grading").exists)
    process.kill()
    process.wait()
    assert empty.run("one").verdict.tolist() == ["pass"]
    assert len(server.calls) == 1


def test_a_secret_in_a_killed_runs_own_file_is_removed_when_the_run_is_recorded(empty, key):
    code = "(current_run().folders.other / 'dump').write_text(os.environ['TEST_KEY']); time.sleep(999)"
    scenario(empty.root, "dumps", "import os, time; from adgtk_nb import current_run", code)
    empty.save(Blueprint(factory_id="dumps", secrets=["TEST_KEY"]), "one")
    process, dump = command(empty.root, "run", "one"), empty.root / "results/1.one/other/dump"
    until(lambda: dump.exists() and dump.read_text())
    process.kill()
    process.communicate()
    scenario(empty.root, "dumps", "pass")
    empty.run("one")
    assert dump.read_text() == "[secret TEST_KEY]"


def test_a_manifest_that_cannot_be_written_is_written_at_the_resume(empty, server, monkeypatch):
    write_bytes = Path.write_bytes

    def half(path, data):
        if b'"manifest_version"' in data:
            write_bytes(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    empty.save(Blueprint(agent="chat", runtime={"base_url": server.url}, repetitions=3), "three")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half)
        with pytest.raises(AdgtkError, match="results cannot be written: No space left on device"):
            empty.run("three")
    assert list(empty.root.rglob("run.manifest.json")) == []
    assert len(empty.run("three")) == len(server.calls) == 3
    totals = json.loads((empty.root / "results/1.three/conclusion/run.manifest.json").read_text())
    assert totals["result_metrics"]["runs"] == 3


@pytest.mark.parametrize("kilobytes", [8, 20, 28, 36])
@pytest.mark.slow
def test_a_really_full_disk_gives_a_clear_error_and_no_half_manifest(empty, server, kilobytes):
    if subprocess.run("unshare -rm mount -t tmpfs none /mnt", shell=True, capture_output=True).returncode:
        pytest.skip("a small file system needs Linux's user namespaces")
    empty.save(Blueprint(agent="chat", runtime={"base_url": server.url}, repetitions=8), "eight")
    script = f"""
    mkdir results && mount -t tmpfs -o size={kilobytes}k none results
    "$0" -m adgtk_nb run eight --workers 2; status=$?
    cp -r results saved; exit $status
    """
    shell = ["unshare", "-rm", "sh", "-c", script, sys.executable]
    done = subprocess.run(shell, cwd=empty.root, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "No space left on device" in done.stderr
    (empty.root / "saved").replace(empty.root / "results")
    assert {it["outcome"] for it in manifests(empty.root)} <= {
        "completed",
        "infrastructure_error",
        "cancelled",
    }
    assert Counter(empty.run("eight").outcome) == {"completed": 8}
    assert len(server.calls) <= 8 + 2  # what the two workers had in hand


def judged(server, tasks, *rubrics):
    judges = [{"id": "judge", "config": {"rubric": rubric, "model": "m"}} for rubric in rubrics]
    return {
        "agent": {"id": "chat", "config": {"model": "m"}},
        "runtime": {"base_url": server.url},
        "dataset": {"id": "questions", "task_ids": tasks},
        "evaluators": judges,
        "prices": {"m": {"input": 1e5, "output": 0}},  # 1 for a request
    }


@pytest.mark.parametrize("then", ["remove", "merge"])
def test_removing_or_merging_after_a_kill_keeps_the_killed_runs_replies_and_numbers(
    empty, server, then, tmp_path
):
    write(empty.root, "datasets/questions.csv", "id,input\na,first\nb,second\nc,third\n")
    other = Project(shutil.copytree(empty.root, tmp_path / "other"))
    empty.save(Blueprint(**judged(server, ["a", "b"], "Right?")), "e")
    server.reply = lambda body: server.stall() if len(server.calls) == 4 else "PASS"
    process = command(empty.root, "run", "e")
    until(lambda: len(server.calls) == 4)
    process.kill()
    process.communicate()

    if then == "remove":
        empty.remove(empty.runs())
        empty.merge(empty.root / ".tracking/removed")
    else:
        other.run(judged(server, ["c"], "Right?"), name="e")
        empty.merge(other.root)
    empty.run("e")
    assert empty.history("e")["spent"].sum() == len(server.answered) == (4 if then == "remove" else 6)
    for run in empty.runs().itertuples():
        assert empty.transcript("e", run.run_id)[0]["content"] == run.input


def test_what_an_interrupted_regrade_paid_counts_as_spent(empty, server):
    write(empty.root, "datasets/questions.csv", "id,input\na,first\n")
    server.reply = lambda body: server.stall() if len(server.calls) == 3 else "PASS"
    empty.run(judged(server, ["a"]))
    execution = empty.start(judged(server, ["a"], "Right?", "Polite?"))
    until(lambda: len(server.calls) == 3)
    execution.cancel()
    empty.run(judged(server, ["a"], "Right?", "Polite?"))
    assert empty.history("draft")["spent"].sum() == len(server.answered) == 3


@pytest.mark.slow
def test_ctrl_c_keeps_the_runs_of_a_local_clusters_processes(empty, server):
    empty.save(Blueprint(agent="chat", runtime={"base_url": server.url}, dataset="one", repetitions=200), "e")
    write(empty.root, "datasets/one.csv", "input\nhello\n")
    script = """
    from distributed import Client, LocalCluster
    from adgtk_nb import Project
    if __name__ == "__main__":
        options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(threads_per_worker=1, **options) as cluster, Client(cluster) as client:
            Project().run("e", executor=client)
    """
    server.reply = lambda body: server.stall() if len(server.calls) == 6 else "yes"
    words = [sys.executable, write(empty.root, "go.py", script)]
    process = subprocess.Popen(words, cwd=empty.root, start_new_session=True, stderr=subprocess.DEVNULL)
    until(lambda: len(server.calls) == 6)
    os.killpg(process.pid, signal.SIGINT)
    process.wait()
    assert Counter(empty.runs().outcome) == {"completed": 5, "cancelled": 1}
