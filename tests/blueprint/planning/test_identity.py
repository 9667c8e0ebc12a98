import json
import shutil
import subprocess
import sys

import pytest
from support import write

from adgtk_nb import AdgtkError, Project
from adgtk_nb.blueprint.planning.pins import task_hash
from adgtk_nb.blueprint.schema.digests import digest

BLUEPRINT = """
    description: Before
    factory_id: score
    init_config: {rate: 0.5, note: a}
    inputs: [data]
    agent: {id: terse, config: {style: long}}
    runtime: gateway
    dataset: {id: capitals, categories: [europe]}
    factors: {dimensions: {depth: [1, 2], memory: [off, on]}}
    evaluators: [short]
    repetitions: 1
"""
OWN = "blueprints/b.yaml"
NOTEBOOK = "notebooks/scenarios/score.ipynb"
TASKS = "datasets/capitals.csv"


@pytest.fixture
def before(rich, plan):
    write(rich.root, "data/words.txt", "one")
    return plan(BLUEPRINT)


def edit(lab, file, old, new):
    text = (lab.root / file).read_text(encoding="utf-8")
    assert old in text
    (lab.root / file).write_text(text.replace(old, new, 1), encoding="utf-8")


def identity(plan):
    """What a recorded run of the first variant and task is matched by."""
    assert plan.valid, plan
    experiment = plan.experiment
    variant, task = experiment.variants[0], experiment.tasks[0]
    return {
        "config": variant.config_hash,
        "setup": digest({pin.name: pin.behaviour() for pin in experiment.setup_pins(variant)}),
        "task": task_hash(task),
        "grading": experiment.grading_hashes(task)[0],
        **plan.pins,
    }


@pytest.fixture(scope="module")
def unedited(shared_lab, tmp_path_factory):
    """A project with the blueprint, and its identity before any edit."""
    root = shutil.copytree(shared_lab.root, tmp_path_factory.mktemp("identity") / "lab")
    write(root, "data/words.txt", "one")
    write(root, OWN, BLUEPRINT)
    lab = Project(root)
    return lab, identity(lab.plan("b"))


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        (OWN, "Before", "After", ""),
        (OWN, "repetitions: 1", "repetitions: 3\ntimeout_seconds: 9", ""),
        (OWN, "rate: 0.5, note: a", "note: 'a', rate: '5e-1'", ""),
        (OWN, "depth: [1, 2], memory: [off, on]", "memory: [false], depth: {low: 1, high: 9}", ""),
        (OWN, "note: a", "note: a, verbose: off", ""),
        (OWN, "depth: [1, 2]", "tone: [plain, curt]", ""),
        (OWN, "rate: 0.5", "rate: 0.6", "config"),
        (OWN, "style: long", "style: short", "config"),
        (OWN, "[off, on]", "[on]", "config"),
        (OWN, "[short]", "[{id: short, config: {most: 9}}]", "grading"),
        (NOTEBOOK, '"outputs": []', '"outputs": [{"output_type": "stream", "text": "x"}]', ""),
        (NOTEBOOK, "depth * len", "depth + len", "setup scenario:score"),
        ("data/words.txt", "one", "two", "setup input:data"),
        ("graders.py", "def lonely", "def alone", "grading evaluator:short"),
        ("parts.py", "most: int = 5", "most: int = 6", ""),
        ("registry/agents.yaml", "Described, but", "Only described;", ""),
        ("registry/agents.yaml", "A chat agent", "An agent", "agent:terse"),
        ("registry/agents.yaml", 'version: "1"', 'version: "2"', "setup agent:terse"),
        ("registry/agents.yaml", "default: small", "default: large", "config agent:terse"),
        ("registry/runtimes.yaml", "health: /", "max_concurrency: 2", "runtime:gateway"),
        ("registry/runtimes.yaml", "health: /", "api: chat", "runtime:gateway"),
        ("registry/runtimes.yaml", "health: /", "api: responses", "setup runtime:gateway"),
        ("registry/runtimes.yaml", "http.server", "other.server", "setup runtime:gateway"),
        ("registry/runtimes.yaml", "memory.enabled", "memory.on", "plugin:memory"),
        ("registry/dimensions.yaml", "MEMORY_ENABLED", "MEMORY_ON", "setup dimension:memory"),
        (TASKS, "Windhoek", "Elsewhere", ""),
        (TASKS, "Warsaw", "Warszawa", "grading dataset:capitals"),
        (TASKS, "of Poland", "of Peru", "task dataset:capitals"),
    ],
)
def test_an_edit_changes_only_what_it_bears_on(unedited, request, file, old, new, changed):
    lab, was = unedited
    original = (lab.root / file).read_bytes()
    request.addfinalizer(lambda: (lab.root / file).write_bytes(original))
    edit(lab, file, old, new)
    now = identity(lab.plan("b"))
    assert {key for key in was | now if was.get(key) != now.get(key)} == set(changed.split())


@pytest.mark.parametrize(
    ("keys", "factor"),
    [
        ("agent: chat\ndataset: capitals", "agent.temperature: [null, 0]"),
        ("factory_id: split\ninit_config: {splitter: words}", "splitter.most: [5, 6]"),
        ("factory_id: bare", "layers: [[1], [1.0]]"),
    ],
)
def test_a_variant_stays_the_same_when_a_default_becomes_a_factors_value(plan, keys, factor):
    [before] = plan(keys).variants["variant_id"]
    same, other = plan(f"{keys}\nfactors: {{dimensions: {{{factor}}}}}").variants["variant_id"]
    assert before == same != other


def test_an_agent_that_speaks_messages_depends_on_anthropics_variable(empty, server, monkeypatch):
    reply = {"role": "assistant", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    server.reply = lambda body: (200, reply, {})
    write(empty.root, "datasets/q.csv", "input\nHello")
    keys = {"agent": {"id": "chat", "config": {"model": "m", "api": "messages"}}, "dataset": "q"}
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert empty.run(keys).output.tolist() == ["Hi"]
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/other")
    assert empty.plan(keys).outlook.done == 1
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{server.url}/other")
    assert "ANTHROPIC_BASE_URL changed" in str(empty.plan(keys))


def test_variant_ids_are_distinct_and_outlast_a_move_and_a_new_name(rich, before, tmp_path):
    moved = Project(shutil.copytree(rich.root, tmp_path / "exp{a} é"))
    (moved.root / OWN).rename(moved.root / "blueprints/other.yml")
    assert moved.plan("other").to_dict()["variants"] == before.to_dict()["variants"]
    assert (moved.plan("other").pins, moved.plan("other").digest) == (before.pins, before.digest)
    assert before.variants["variant_id"].nunique() == 4


def test_a_folder_tasks_hidden_tests_only_grade(rich, plan):
    for file in ("description.md", "workspace/a.py", "hidden_tests/test_a.py"):
        write(rich.root, f"datasets/bugs/one/{file}", "a")

    def after(file):
        was = identity(plan("agent: noop\ndataset: bugs"))
        write(rich.root, f"datasets/bugs/one/{file}", "b")
        return {key for key, value in identity(rich.plan("b")).items() if was[key] != value}

    assert after("hidden_tests/test_a.py") == {"grading", "dataset:bugs"}
    assert after("workspace/a.py") == {"task", "dataset:bugs"}
    assert after("workspace/__pycache__/a.pyc") == set()


def test_a_plan_keeps_its_meaning_and_is_refused_once_its_pins_change(rich, before):
    data = before.to_dict()
    edit(rich, NOTEBOOK, "depth * len", "depth + len")
    edit(rich, "registry/agents.yaml", "default: small", "default: large")
    assert before.to_dict() == data
    with pytest.raises(AdgtkError, match="agent:terse, scenario:score changed"):
        rich.run(before)
    assert not (rich.root / "results").exists()


WATCHED = """
import json, os, sys
effects = []
EVENTS = "socket. subprocess. os.exec os.fork os.posix_spawn os.spawn os.system os.mkdir os.rename os.remove"
def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    if writes or event.startswith(tuple(EVENTS.split())):
        effects.append([event, str(arguments[0])])
sys.addaudithook(watch)
from adgtk_nb import Project
plans = [Project().plan(name) for name in ("b", "pairs")]
shown = [(repr(plan), plan._repr_html_(), plan.to_dict(), plan.strategy_sizes()) for plan in plans]
seen = effects[:]
open("control", "w").close()
print(json.dumps([[plan.valid for plan in plans], seen, effects[len(seen):]]))
"""


def test_planning_opens_no_socket_starts_no_process_writes_no_file_and_runs_no_cell(rich, before):
    edit(rich, NOTEBOOK, "depth: int = 1", "depth: int = 1; x = open('ran', 'w')")
    factors = "{strategy: pairwise, dimensions: {splitter: [words, letters], debug: }}"
    write(rich.root, "blueprints/pairs.yaml", f"factory_id: split\nfactors: {factors}")
    files = set(rich.root.rglob("*"))
    valid, effects, control = json.loads(
        subprocess.check_output([sys.executable, "-B", "-c", WATCHED], cwd=rich.root)
    )
    assert (valid, effects, control) == ([True, True], [], [["open", "control"]])
    assert set(rich.root.rglob("*")) - files == {rich.root / "control"}
