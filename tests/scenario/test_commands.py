"""The sandbox, with the real bubblewrap. Each probe also runs without it, to show that it can succeed."""

import json
import os
import shutil
import subprocess
import sys
import venv
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support import write

from adgtk_nb import AdgtkError, Task
from adgtk_nb.gateway.destinations import Connection
from adgtk_nb.gateway.limits import Clock, Limits
from adgtk_nb.gateway.server import Gateway
from adgtk_nb.gateway.sessions import Session
from adgtk_nb.scenario.agents.command import Command
from adgtk_nb.scenario.commands import sandbox, subprocesses
from adgtk_nb.scenario.context import RunContext, run_context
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


def test_datasets_results_and_other_files_are_hidden(inside, bwrap, bug, tmp_path):
    files = [
        bug(inside.root).folder / "hidden_tests/test_sums.py",
        write(inside.root, "results/a", "an earlier answer"),
        write(inside.root.parent, "beside", "private"),
        write(tmp_path, "elsewhere", "private"),
    ]
    listing = Command(["sh", "-c", 'ls "$@" || true', "sh", *map(str, files)])
    assert len(listing.solve(inside(sandbox=False).spec.task).splitlines()) == 4
    assert listing.solve(inside(sandbox=True).spec.task) == ""


def test_the_project_is_hidden_even_inside_a_folder_that_is_shown(inside, bwrap):
    files = [write(inside.root.parent, name, "a") for name in ("beside.txt", "project/datasets/q.csv")]
    inside(sandbox=True)
    done = [
        subprocesses.execute(["cat", str(file)], inside.workspace, readable=[inside.root.parent])
        for file in files
    ]
    assert [command.status for command in done] == [0, 1]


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
    write(tmp_path, "python-3.12.1/lib/python3.12/os.py", "")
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
    assert not CommandCheck(["sh", "-c", "echo no >&2; exit 1"])(inside.spec.task, "").passed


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
        "isolation": {"network": False},
    }
    run = empty.run(blueprint).iloc[0]
    assert (run.output, run.verdict) == ("offline\nFalse", "pass"), run.verdict_note
    assert not (tmp_path / "made").exists()


@pytest.fixture
def offline(inside, bwrap, server):
    """A run whose commands have no network."""
    with closing(Gateway(Limits(), with_socket=True)) as gateway:
        session = Session(inside.record.add, Clock(None, 0), connection=Connection(server.url))
        inside(sandbox=True, network=False)
        with RunContext(replace(inside.spec, gateway=gateway.open(session))).activated():
            yield inside


def test_with_no_network_an_agent_reaches_the_gateway_and_a_models_code_does_not(offline, server):
    server.reply = lambda body: "long " * 100_000
    code = """import os, urllib.request
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
print(urllib.request.urlopen(url, b'{"model": "m", "messages": []}').read())"""
    assert Command(["{python}", "-c", code]).solve(offline.spec.task).count("long") == 100_000
    assert len(offline.observations("agent_turn")) == 1
    probe = CommandCheck(["test", "-e", run_context().spec.gateway.socket])
    assert not probe(offline.spec.task, "").passed


@pytest.mark.parametrize("script", ["cat; echo no >&2; exit 3", "kill $$", "yes | head -1", "wait; kill 0"])
def test_the_forwarder_changes_no_status_signal_or_output(offline, script):
    plain, forwarded = (
        subprocesses.execute(["sh", "-c", script], offline.workspace, stdin="given", trusted=is_agent)
        for is_agent in (False, True)
    )
    assert plain == forwarded


def test_a_program_that_the_forwarder_cannot_start_stops_the_execution(offline):
    write(offline.root, "agent", "#!/no/such/interpreter\n").chmod(0o755)
    with pytest.raises(InfrastructureError, match="cannot start in the sandbox"):
        Command(["{project}/agent"]).solve(offline.spec.task)


def test_with_no_sandbox_only_a_blueprint_that_runs_commands_is_refused(empty, monkeypatch):
    monkeypatch.setattr(sandbox, "shutil", SimpleNamespace(which=lambda name: None))
    blueprint = {"agent": "noop", "evaluators": [{"id": "command", "config": {"command": ["/bin/true"]}}]}
    with pytest.raises(AdgtkError, match=r"bubblewrap is not installed.*sandbox: none"):
        empty.run(blueprint)
    assert not (empty.root / "results").exists()
    assert empty.run(blueprint | {"isolation": {"sandbox": "none"}}).passed.tolist() == [1]
    assert empty.run({"agent": "noop"}, name="plain").outcome.tolist() == ["completed"]


def test_a_script_brings_the_modules_that_it_imports_and_no_others(inside, bwrap):
    write(inside.root, "agents/main.py", "import os, wording; print(wording.WORD, *os.listdir(wording.ROOT))")
    write(inside.root, "agents/wording.py", f"from words.short import WORD; ROOT = {str(inside.root)!r}")
    write(inside.root, "agents/words/short.py", "WORD = 'yes'")
    write(inside.root, "answer_key.py", "")
    inside(sandbox=True)
    assert Command(["{python}", "{project}/agents/main.py"]).solve(inside.spec.task) == "yes agents"


def test_an_editable_package_shows_its_code_but_not_its_other_files(inside, bwrap, tmp_path):
    tool, source = tmp_path / "tool", tmp_path / "source"
    venv.create(tool, symlinks=True)
    [packages] = tool.glob("lib/*/site-packages")
    origin = {"url": source.as_uri(), "dir_info": {"editable": True}}
    write(packages, "mine-1.dist-info/direct_url.json", json.dumps(origin))
    write(packages, "mine.pth", str(source))
    write(source, "mine/__init__.py", f"import os; print(*os.listdir({str(source)!r}))")
    write(source, ".env", "KEY=hunter22")
    inside(sandbox=True)
    assert Command([f"{tool}/bin/python", "-c", "import mine"]).solve(inside.spec.task) == "mine"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
@pytest.mark.parametrize("place", ["home", "project"])
def test_a_program_that_npm_installed_runs_with_its_own_node(inside, bwrap, tmp_path, monkeypatch, place):
    prefix = inside.root if place == "project" else tmp_path / "home/.npm-global"
    scope = [] if place == "project" else ["--global"]
    subprocess.run(["npm", "install", *scope, "--no-audit", "--prefix", prefix, "js-yaml@4.1.0"], check=True)
    node = write(tmp_path, "home/.nvm/bin/node", f'#!/bin/sh\necho own\nexec {shutil.which("node")} "$@"')
    node.chmod(0o755)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{node.parent}:{os.environ['PATH']}")
    inside(sandbox=True)
    program = "{project}/node_modules/.bin/js-yaml" if place == "project" else "js-yaml"
    for command in ([program], ["timeout", "60", program]):
        assert Command(command).solve(Task("t", "[a]")).split() == ["own", "[", '"a"', "]"]
