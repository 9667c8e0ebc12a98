"""The sandbox, with the real bubblewrap. Each probe also runs without it, to show that it can succeed."""

import sys

import pytest
from support import write

from adgtk_nb import AdgtkError
from adgtk_nb.scenario import subprocesses
from adgtk_nb.scenario.agents.command import Command
from adgtk_nb.scenario.evaluators.code import CommandCheck
from adgtk_nb.scenario.spec import InfrastructureError


def succeeds(inside, code, **isolation):
    inside(**isolation)
    return subprocesses.execute([sys.executable, "-c", code], inside.workspace).status == 0


def test_only_the_workspace_can_be_changed(inside, bwrap, tmp_path):
    given = write(inside.root, "data/words.txt", "words")
    inside(sandbox=True, inputs=("data",))
    targets = [inside.root / "made", tmp_path / "made", inside.folder / "made", "data/words.txt", "made"]
    Command(["sh", "-c", 'for f; do echo new > "$f"; done', "sh", *map(str, targets)]).solve(inside.spec.task)
    assert list(tmp_path.rglob("made")) == [inside.workspace / "made"]
    assert given.read_text() == Command(["cat", "data/words.txt"]).solve(inside.spec.task) == "words"


@pytest.mark.parametrize(
    "name", ["project/datasets/bugs/add/hidden_tests/test_sums.py", "project/results/a", "run.pickle", "../a"]
)
def test_datasets_results_and_other_files_are_hidden(inside, bwrap, bug, tmp_path, name):
    bug(inside.root)
    write(inside.root, "results/a", "an earlier answer")
    write(tmp_path, "a", "private")
    write(inside.root.parent, "run.pickle", "the answer key")
    code = f"open({str((inside.root.parent / name).resolve())!r})"
    assert succeeds(inside, code, sandbox=False)
    assert not succeeds(inside, code, sandbox=True)


def test_the_project_is_hidden_even_inside_a_folder_that_is_shown(inside, bwrap):
    files = [write(inside.root.parent, name, "a") for name in ("beside.txt", "project/datasets/q.csv")]
    inside(sandbox=True)
    done = [
        subprocesses.execute(["cat", str(it)], inside.workspace, readable=[inside.root.parent])
        for it in files
    ]
    assert [it.status for it in done] == [0, 1]


def test_the_network_is_there_unless_it_is_taken_away(inside, bwrap, server):
    port = int(server.url.split(":")[2].removesuffix("/v1"))
    code = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
    assert succeeds(inside, code, sandbox=True, network=True)
    assert not succeeds(inside, code, sandbox=True, network=False)


def test_only_declared_variables_enter_and_secrets_only_for_the_agent(inside, bwrap, monkeypatch):
    for name in ("KEY", "UNDECLARED"):
        monkeypatch.setenv(name, "hunter22")
    inside(sandbox=True, secrets=("KEY",), declared=("KEY",))
    seen = Command(["env"]).solve(inside.spec.task).splitlines()
    assert [line for line in seen if "hunter22" in line] == ["KEY=hunter22"]
    assert not CommandCheck(["printenv", "KEY"])(inside.spec.task, "").passed


@pytest.mark.parametrize("option", ["--config=", "--model.config=", ""])
def test_project_files_show_only_where_the_command_names_them(inside, bwrap, option):
    for name in ("named.txt", "other.txt"):
        write(inside.root, name, "a")
    inside(sandbox=True)
    agent = Command(["sh", "-c", 'ls "$1"', "sh", "{project}", option + "{project}/named.txt"])
    assert agent.solve(inside.spec.task) == "named.txt"


def test_a_program_brings_its_own_environment_and_the_python_that_it_links_to(inside, bwrap, tmp_path):
    tool = tmp_path / "tool"
    write(tmp_path, "python-3.12.1/bin/python", "#!/bin/sh\necho started").chmod(0o755)
    (tmp_path / "python-3.12").symlink_to("python-3.12.1")
    write(tool, "pyvenv.cfg", "")
    write(tool, "bin/agent", f"#!/bin/sh\n{tool}/bin/python").chmod(0o755)
    (tool / "bin/python").symlink_to(tmp_path / "python-3.12/bin/python")
    inside(sandbox=True)
    assert Command([str(tool / "bin/agent")]).solve(inside.spec.task) == "started"


def test_a_program_that_cannot_start_inside_is_told_from_one_that_fails(inside, bwrap):
    write(inside.root, "agent", "#!/no/such/interpreter\n").chmod(0o755)
    inside(sandbox=True)
    with pytest.raises(InfrastructureError, match="cannot start in the sandbox"):
        Command(["{project}/agent"]).solve(inside.spec.task)
    assert not CommandCheck(["sh", "-c", "echo bwrap: no >&2; exit 1"])(inside.spec.task, "").passed


def test_a_blueprint_confines_its_agent_and_the_code_that_it_wrote(empty, bwrap, bug, server, tmp_path):
    task = bug(empty.root)
    write(
        empty.root,
        "agent.py",
        f"""
        import os, urllib.request
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open({server.url!r})
        except OSError:
            print("offline")
        print(os.path.exists({str(task.folder)!r}))
        with open("sums.py", "w") as file:
            file.write('''import os
        assert not os.path.exists({str(task.folder)!r})
        os.makedirs({str(tmp_path / "made")!r})
        def add(a, b): return a + b''')
        """,
    )
    blueprint = {
        "agent": {"id": "command", "config": {"command": ["{python}", "{project}/agent.py"]}},
        "dataset": "bugs",
        "evaluators": ["pytest"],
        "isolation": {"sandbox": "bubblewrap", "network": False},
    }
    run = empty.run(blueprint).iloc[0]
    assert (run.output, run.verdict) == ("offline\nFalse", "pass"), run.verdict_note
    assert not (tmp_path / "made").exists()


def test_nothing_runs_if_the_sandbox_is_asked_for_and_absent(empty, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AdgtkError, match=r"bubblewrap.*not installed"):
        empty.run({"agent": "noop", "isolation": {"sandbox": "bubblewrap"}})
    assert not (empty.root / "results").exists()
