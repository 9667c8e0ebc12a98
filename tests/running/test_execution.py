import json
import shutil
import signal
import subprocess
import threading

import pytest
from jupyter_client.manager import start_new_kernel
from support import CASES, command, manifests, processes_in, scenario, until, write

from adgtk_nb import AdgtkError, Blueprint, Project

ONE_BLOCKS = """
import pathlib, time
from adgtk_nb import RunResult, current_run
run = current_run()
if len(list(run.project_root.glob("results/*.five"))) > 2 and not (run.project_root / "go").exists():
    (run.project_root / "blocked").touch()
    time.sleep(999)
run.finish(RunResult(verdict="pass"))
"""


@pytest.fixture
def stuck(empty):
    """The blueprint `five`, whose third run blocks."""
    scenario(empty.root, "blocks", ONE_BLOCKS)
    empty.save(Blueprint(factory_id="blocks", repetitions=5), "five")
    return empty


def assert_stopped_cleanly(lab):
    runs = lab.runs()
    assert runs.outcome.tolist() == ["completed", "completed", "cancelled"]
    assert (runs.status[2], runs.verdict[2], runs.passed.count()) == ("incomplete", "unknown", 2)
    (lab.root / "go").touch()
    assert lab.run("five").outcome.tolist() == ["completed"] * 5
    assert (len(lab.runs()), len(manifests(lab.root))) == (5, 6)


def test_a_notebook_and_two_factors_give_a_row_for_each_run(lab):
    runs = lab.run("depth", workers=2)
    assert runs.run_id.tolist() == [str(n + 1) for n in range(24)]
    assert (runs.metric_score == runs.factor_depth * runs.factor_tone.str.len()).all()
    assert runs.groupby(["task_id", "repetition"]).seed.nunique().tolist() == [1] * 6
    assert runs.seed.nunique() == 6
    assert runs.variant_id.tolist() != sorted(runs.variant_id) != runs.variant_id.tolist()[::-1]
    assert runs.equals(lab.runs("depth"))
    stored = json.loads((lab.root / "results/depth.plans.jsonl").read_text())
    assert stored["pins"] == lab.plan("depth").pins == manifests(lab.root)[0]["pins"]


def test_the_manifest_records_the_git_commit_and_whether_it_was_dirty(empty):
    scenario(empty.root, "nothing", "pass")
    git = ["git", "-C", empty.root, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    empty.run(Blueprint(factory_id="nothing"))
    write(empty.root, "notes.txt", "x")
    empty.run(Blueprint(factory_id="nothing"), resume=False)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    states = [manifest["environment"]["git"] for manifest in manifests(empty.root)]
    assert states == [{"commit": head, "dirty": False}, {"commit": head, "dirty": True}]


def test_start_returns_at_once_and_cancel_keeps_what_finished(stuck):
    execution = stuck.start("five")
    until((stuck.root / "blocked").exists)
    assert (len(execution.runs), execution.progress.state) == (2, "running")
    with pytest.raises(TimeoutError):
        execution.wait(0.05)
    execution.cancel()
    assert (len(execution.wait()), execution.progress.state) == (3, "cancelled")
    assert_stopped_cleanly(stuck)


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_the_command_cleanly(stuck, sign):
    process = command(stuck.root, "run", "five")
    until((stuck.root / "blocked").exists)
    process.send_signal(sign)
    said = process.communicate()[0]
    assert (process.returncode, "Traceback" in said, "resume" in said) == (1, False, True)
    assert not processes_in(stuck.root)
    assert_stopped_cleanly(stuck)


def test_a_notebook_interrupt_stops_cleanly_and_leaves_the_kernel_alive(stuck):
    manager, client = start_new_kernel(cwd=str(stuck.root))
    try:
        client.execute("from adgtk_nb import Project; Project().run('five')")
        until((stuck.root / "blocked").exists)
        manager.interrupt_kernel()
        assert until(lambda: client.get_shell_msg(timeout=120)["content"].get("ename")) == "KeyboardInterrupt"
        assert manager.is_alive()
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert_stopped_cleanly(stuck)


def test_two_executions_of_one_experiment_take_turns(stuck):
    first = stuck.start("five")
    until((stuck.root / "blocked").exists)
    second = stuck.start("five")
    until(lambda: "waiting for another execution of five" in second.progress.message)
    assert (second.progress.state, len(manifests(stuck.root))) == ("waiting", 2)
    (stuck.root / "go").touch()
    first.cancel()
    assert second.wait().outcome.tolist() == ["completed"] * 5
    assert (second.progress.standing, second.progress.finished) == (2, 3)


@pytest.mark.slow
def test_commands_at_once_do_not_clash(lab):
    scenario(lab.root, "nothing", "pass")
    for name in ("one", "two"):
        lab.save(Blueprint(factory_id="nothing", repetitions=4), name)
    commands = [["one", "--no-resume"], ["one", "--no-resume"], ["two"], ["two"]]
    processes = [command(lab.root, "run", *words, "--workers", 2) for words in commands]
    said = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, said
    assert sorted(lab.runs("one").repetition) == list(range(1, 9))
    assert len(manifests(lab.root)) == len(json.loads((lab.root / ".tracking/runs.json").read_text())) == 12


def test_a_refused_plan_raises_and_writes_nothing(lab):
    with pytest.raises(AdgtkError, match="did you mean 'depth'"):
        lab.run(Blueprint(factory_id="score", factors={"dimensions": {"dept": [1, 2]}}))
    assert not (lab.root / "results").exists()


def test_a_plan_whose_pins_have_changed_is_refused_by_name(lab):
    plan = lab.plan("depth")
    write(lab.root, "datasets/capitals.csv", "input\nWhy?")
    with pytest.raises(AdgtkError, match=r"^dataset:capitals changed since depth was planned"):
        lab.run(plan)


def test_an_input_that_is_edited_midway_stops_the_execution(empty, server):
    write(empty.root, "notes.txt", "old")
    server.reply = lambda body: write(empty.root, "notes.txt", "newer").name
    draft = Blueprint(agent="chat", runtime={"base_url": server.url}, inputs=["notes.txt"], repetitions=9)
    with pytest.raises(AdgtkError, match=r"notes\.txt was changed during the execution"):
        empty.run(draft)
    assert len(server.calls) < 9


def test_what_the_machine_lacks_is_said_before_the_first_run(empty):
    with pytest.raises(AdgtkError, match=r"(?s)NO_SUCH_KEY is not set.*'chat': there is no server"):
        empty.run(Blueprint(agent="chat", secrets=["NO_SUCH_KEY"]))
    assert not (empty.root / "results").exists()


def test_an_execution_leaves_no_thread(lab):
    before = set(threading.enumerate())
    lab.start(Blueprint(factory_id="score", repetitions=3), workers=2).wait()
    assert until(lambda: set(threading.enumerate()) <= before)


def test_a_notebook_that_misses_its_files_or_kernel_is_told_the_remedy(empty):
    write(empty.root, "notebooks/scenarios/helpers.py", "")
    code = "open('data.csv') if opens else __import__('helpers')"
    scenario(empty.root, "needs", code, parameters="opens = True", kernel="my-conda")
    with pytest.warns(UserWarning, match="the kernel 'my-conda' is not installed"):
        runs = empty.run(Blueprint(factory_id="needs", factors={"dimensions": {"opens": [True, False]}}))
    notes = runs.set_index("factor_opens").verdict_note.to_dict()
    assert "under `inputs`" in notes[True]
    assert "move helpers.py to the project's top folder" in notes[False]


def test_a_named_folder_with_results_of_its_own_is_the_project(lab):
    copied = shutil.copytree(CASES / "format-1/results", lab.root / "copied/results").parent
    assert Project(copied).experiments == ["loop", "sums"]
    assert Project(lab.root / "datasets").root == lab.root


def test_a_further_repetition_is_announced_and_not_owed_if_none_of_it_ended(empty, server):
    empty.save(Blueprint(agent="chat", runtime={"base_url": server.url}), "one")
    empty.run("one")
    release = threading.Event()
    server.reply = lambda body: release.wait(60) and "late"
    again = command(empty.root, "run", "one", "--no-resume")
    until(lambda: len(server.calls) == 2)
    again.send_signal(signal.SIGINT)
    said = again.communicate()[0]
    release.set()
    assert said.count("adds repetition 2") == 1 and "0 to run" not in said
    assert empty.plan("one").outlook.to_run == 0
