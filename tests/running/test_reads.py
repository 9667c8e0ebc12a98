"""A run is out of date when something that the user's code read has changed, and only then."""

import glob
import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest
from support import editable_program, scenario, write

from adgtk_nb import Blueprint, Project, current_run

TASKS = pd.DataFrame({"input": ["a", "b", "c"], "expected": "yes"})


def left(lab, blueprint):
    outlook = lab.plan(blueprint).outlook
    return outlook.to_run, outlook.to_regrade


def why(lab, blueprint):
    return " ".join(lab.plan(blueprint).outlook.reasons)


def stored_text(lab):
    return "".join(path.read_text() for path in (lab.root / "results").rglob("*") if path.is_file())


def reads_prompt():
    loaded = None

    def answer(task):
        nonlocal loaded
        loaded = loaded or (current_run().project_root / "prompt.txt").read_text()
        return loaded.strip()

    return Blueprint(agent=answer, dataset=TASKS, evaluators=["exact_match"])


def test_an_edited_file_is_a_new_version_and_undoing_the_edit_repeats_nothing(empty):
    blueprint, prompt = reads_prompt(), write(empty.root, "prompt.txt", "no\n")
    empty.run(blueprint)
    prompt.write_bytes(b"no\r\n")
    assert left(empty, blueprint) == (0, 0)

    prompt.write_text("yes")
    assert "3 earlier runs are out of date and will run again: file:prompt.txt changed" in why(
        empty, blueprint
    )
    empty.run(blueprint, sample=1)
    assert empty.runs().output.tolist() == ["yes"]
    assert empty.run(blueprint).passed.tolist() == [1] * 3
    history = empty.history("draft")
    assert history["mean"].tolist() == [0, 1] and history.changed[1] == "file prompt.txt"

    prompt.write_text("no\n")
    assert left(empty, blueprint) == (0, 0)
    empty.run(blueprint)
    assert empty.runs().output.tolist() == ["no"] * 3


def test_a_variant_that_missed_an_edit_of_a_file_is_not_compared(empty):
    prompt, log = write(empty.root, "prompt.txt", "no"), write(empty.root, "log.txt", "")

    def answer(task, model="a"):
        log.write_text(log.read_text() + model)
        return prompt.read_text()

    def run(*models):
        factors = {"dimensions": {"agent.model": list(models)}}
        empty.run(Blueprint(agent=answer, dataset=TASKS, evaluators=["exact_match"], factors=factors))
        return empty.runs().groupby("factor_agent.model").passed.sum().to_dict()

    run("a")
    assert run("b") == {"a": 0, "b": 0}
    prompt.write_text("yes")
    assert run("c") == {"c": 3}
    assert run("a") == {"a": 3, "c": 3}
    assert len(empty.runs(history=True)) == 12


@pytest.mark.parametrize("edited", ["code", "argument"])
def test_a_variant_that_missed_an_edit_of_the_code_or_an_argument_is_not_compared(empty, edited):
    def run(model, word):
        in_code, config = (word, {}) if edited == "code" else (None, {"said": word} if word == "yes" else {})

        def answer(task, model="a", said="no", base_url=""):
            return in_code or said

        agent = {"id": answer, "config": config | {"base_url": f"http://127.0.0.1/{model}"}}
        factors = {"dimensions": {"agent.model": [model]}}
        empty.run(Blueprint(agent=agent, dataset=TASKS, evaluators=["exact_match"], factors=factors))
        return empty.study_of("draft").runs.groupby("factor_agent.model").passed.sum().to_dict()

    run("a", "no")
    assert run("b", "no") == {"a": 0, "b": 0}  # another server is no edit
    assert run("c", "yes") == {"c": 3}
    assert "leaves out 6 runs of draft from before an edit" in empty.study_of("draft").notes[0]
    assert run("a", "yes") == {"a": 3, "c": 3}


@pytest.mark.parametrize(
    "read", ["open(path).read()", "pd.read_parquet(path)", "pq.read_table(path)", "pd.read_feather(path)"]
)
def test_a_notebooks_file_counts_however_it_is_read_and_its_output_does_not(empty, read):
    path, log = empty.root / "table", empty.root / "log.parquet"
    save = {"o": "to_csv", "p": "to_feather" if "feather" in read else "to_parquet"}[read[0]]
    getattr(TASKS, save)(path)
    TASKS.to_parquet(log)
    imports = f"import time, pandas as pd, pyarrow as pa, pyarrow.parquet as pq; path = {str(path)!r}"
    scenario(
        empty.root, "reads", imports, read, f"pq.write_table(pa.table({{'at': [time.time()]}}), {str(log)!r})"
    )
    empty.run({"factory_id": "reads"})
    assert left(empty, {"factory_id": "reads"}) == (0, 0)
    getattr(TASKS[:1], save)(path)
    assert "file:table changed" in why(empty, {"factory_id": "reads"})


def test_a_copied_or_merged_project_is_no_change(empty, tmp_path):
    blueprint = reads_prompt()
    write(empty.root, "prompt.txt", "yes")
    other = Project(shutil.copytree(empty.root, tmp_path / "other"))
    empty.run(blueprint)
    other.merge(empty.root)
    for lab in (other, Project(shutil.copytree(empty.root, tmp_path / "copy"))):
        assert left(lab, blueprint) == (0, 0)
        write(lab.root, "prompt.txt", "no")
        assert left(lab, blueprint) == (3, 0)


def test_what_an_evaluator_read_means_a_regrade(empty):
    def grade(task, answer):
        return answer == (current_run().project_root / "right.txt").read_text()

    blueprint = Blueprint(agent=lambda task: "yes", dataset=TASKS, evaluators=[grade])
    write(empty.root, "right.txt", "no")
    first = empty.run(blueprint)
    for right, passed in (("yes", 3), ("maybe", 0), ("no", 0)):
        write(empty.root, "right.txt", right)
        assert left(empty, blueprint) == (0, 3)
        runs = empty.run(blueprint)
        assert runs.passed.sum() == passed and set(runs.run_id) == set(first.run_id)
        assert left(empty, blueprint) == (0, 0)


def test_what_a_registered_module_reads_at_import_counts_for_its_own_component(empty):
    write(empty.root, "bootstrap.py", "import agents, graders, unused")
    shapes = {
        "agents": ("agent", "task"),
        "graders": ("evaluator", "task, answer"),
        "unused": ("agent", "task"),
    }
    for name, (group, arguments) in shapes.items():
        code = f"""
        from pathlib import Path
        from adgtk_nb import register_to_factory
        TEXT = Path(__file__).with_suffix(".txt").read_text()
        @register_to_factory(group={group!r})
        def {name}({arguments}): return {"TEXT" if group == "agent" else True}
        """
        write(empty.root, f"{name}.py", code)
        write(empty.root, f"{name}.txt", "old")
    blueprint = Blueprint(agent="agents", evaluators=["graders"])
    empty.run(blueprint)
    for name, expected in (("unused", (0, 0)), ("graders", (0, 1)), ("agents", (1, 0))):
        write(empty.root, f"{name}.txt", "new")
        assert left(empty, blueprint) == expected


def test_a_notebook_that_never_imports_the_library_is_watched_too(empty):
    listing = f"import glob; glob.glob({str(empty.root / 'docs/*')!r})"
    scenario(empty.root, "plain", listing, "__import__('he' + 'lp')")
    write(empty.root, "docs/a.txt", "")
    write(empty.root, "help.py", "")
    blueprint = Blueprint(factory_id="plain")
    assert empty.run(blueprint).outcome.tolist() == ["completed"] and left(empty, blueprint) == (0, 0)
    write(empty.root, "help.py", "LIMIT = 2")
    assert "file:help.py changed" in why(empty, blueprint)
    write(empty.root, "help.py", "")
    write(empty.root, "docs/b.txt", "")
    assert "folder:docs changed" in why(empty, blueprint)


def test_variables_count_when_asked_for_and_keys_do_not(empty, monkeypatch):
    def answer(task):
        everything = dict(os.environ), os.environ.copy(), [os.environ[name] for name in os.environ]
        list(metadata.distributions()), shutil.get_terminal_size()  # which list the project, and read COLUMNS
        keys = os.environ["OWN_API_KEY"], (current_run().project_root / ".env").read_text()
        return everything and keys and os.getenv("OWN_STYLE", "unset")

    def set_key(key):
        monkeypatch.setenv("OWN_API_KEY", key)
        write(empty.root, ".env", f"OTHER_TOKEN={key}\nLIMIT=1\n")

    blueprint, key = Blueprint(agent=answer), "made-up-0123456789-first"
    set_key(key)
    monkeypatch.setenv("UNRELATED", "1")
    assert empty.run(blueprint).output.tolist() == ["unset"]
    assert key not in stored_text(empty) and hashlib.sha256(key.encode()).hexdigest()[:12] not in stored_text(
        empty
    )

    set_key("made-up-0123456789-second")
    monkeypatch.setenv("UNRELATED", "2")
    monkeypatch.setenv("COLUMNS", "77")
    write(empty.root, "unrelated.txt", "")
    assert left(empty, blueprint) == (0, 0)
    monkeypatch.setenv("OWN_STYLE", "terse")
    assert "variable:OWN_STYLE changed" in why(empty, blueprint)


def test_what_runs_write_is_no_change(empty):
    def answer(task):
        root = current_run().project_root
        with (root / "log.txt").open("a+") as log:
            log.write(task.input)
        cache = root / "cache.json"
        known = json.loads(cache.read_text()) if cache.exists() else []
        cache.write_text(json.dumps([*known, task.input]))
        with closing(sqlite3.connect(root / "cache.db")) as database, database:
            database.execute(f"create table {task.input} (x)")
        subprocess.run(["sh", "-c", f"sleep 0.02; echo {task.input} > {root}/out.txt"], check=True)
        return (root / "out.txt").read_text() + (root / "log.txt").read_text()

    write(empty.root, "cache.json", "[]")
    blueprint = Blueprint(agent=answer, dataset=TASKS)
    empty.run(blueprint, sample=1)
    assert set(empty.run(blueprint).outcome) == {"completed"}
    assert left(empty, blueprint) == (0, 0)


def test_an_edited_database_counts(empty):
    def execute(path, statement):
        with closing(sqlite3.connect(path)) as database, database:
            return str(database.execute(statement).fetchall())

    path = empty.root / "shop.db"
    execute(path, "create table prices (price)")
    blueprint = Blueprint(agent=lambda task: execute(path, "select * from prices"))
    empty.run(blueprint)
    assert left(empty, blueprint) == (0, 0)
    execute(path, "insert into prices values (1)")
    assert empty.run(blueprint).output.tolist() == ["[(1,)]"]


def test_installed_packages_count_by_their_version_and_not_by_their_files(empty, tmp_path, monkeypatch):
    def install(version):
        shutil.rmtree(target, ignore_errors=True)
        write(target, "ownlib/__init__.py", "from . import part")
        write(target, "ownlib/part.py", f"WORD = {version!r}")
        write(target, f"own_lib-{version}.dist-info/METADATA", f"Name: own-lib\nVersion: {version}\n")
        write(target, f"own_lib-{version}.dist-info/RECORD", "ownlib/__init__.py,,\nownlib/part.py,,\n")

    def answer(task):
        import ownlib

        return ownlib.part.WORD

    target, blueprint = tmp_path / "packages", Blueprint(agent=answer)
    install("1.0")
    monkeypatch.syspath_prepend(target)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("adgtk_nb.components.importing._installed_in", lambda *_: ())
        assert "input:../packages/ownlib/part.py" in empty.plan(blueprint).pins
        empty.run(blueprint, name="earlier")
    (empty.root / "results/1.earlier/reads.jsonl").unlink()
    assert empty.plan(blueprint, name="earlier").outlook.done == 1
    assert not [name for name in empty.plan(blueprint).pins if name.startswith("input:")]
    assert empty.run(blueprint).output.tolist() == ["1.0"] and left(empty, blueprint) == (0, 0)
    install("2.0")
    assert "package:ownlib changed" in why(empty, blueprint)


@pytest.mark.parametrize(("role", "expected"), [("agent", (1, 0)), ("evaluators", (0, 1))])
def test_a_commands_script_counts_with_the_modules_that_it_imports(empty, role, expected):
    write(empty.root, "tools/program.py", "import wording\nprint(wording.ANSWER)\n")
    write(empty.root, "tools/wording.py", "ANSWER = 'yes'")
    command = {"id": "command", "config": {"command": ["{python}", "{project}/tools/program.py"]}}
    keys = {"agent": "noop", "dataset": TASKS[:1], "isolation": {"sandbox": "none"}}
    blueprint = Blueprint(**keys | {role: command if role == "agent" else [command]})
    empty.run(blueprint)
    assert left(empty, blueprint) == (0, 0)
    write(empty.root, "tools/wording.py", "ANSWER = 'never'")
    assert left(empty, blueprint) == expected


@pytest.mark.parametrize(("role", "expected"), [("agent", (1, 0)), ("evaluators", (0, 1))])
@pytest.mark.parametrize("start", ["program", "module", "script", "folder"])
def test_a_commands_package_counts_with_its_data(empty, bwrap, tmp_path, role, expected, start):
    tool, source = tmp_path / "tool", empty.root if start == "folder" else tmp_path / "source"
    editable_program(tool, source)
    write(empty.root, "start.py", "import mine")
    words = {
        "program": [f"{tool}/bin/mine"],
        "module": [f"{tool}/bin/python", "-m", "mine"],
        "script": [f"{tool}/bin/python", "{project}/start.py"],
        "folder": ["{python}", "{project}/src/mine"],
    }
    command = {"id": "command", "config": {"command": words[start]}}
    keys = {"agent": "noop", "dataset": TASKS[:1], role: command if role == "agent" else [command]}
    [run] = empty.run(Blueprint(**keys)).itertuples()
    assert run.passed if role == "evaluators" else run.outcome == "completed"
    write(source, "notes.txt", "no part of it")
    assert left(empty, Blueprint(**keys)) == (0, 0)
    write(source, "src/mine/prompt.txt", "never")
    assert left(empty, Blueprint(**keys)) == expected


def test_a_longer_timeout_makes_the_timeouts_again(empty):
    def answer(task):
        time.sleep(60 * (task.input == "a"))

    def limited(seconds):
        return Blueprint(agent=answer, dataset=TASKS[:2], timeout_seconds=seconds)

    assert sorted(empty.run(limited(2), workers=2).outcome) == ["completed", "timeout"]
    assert [left(empty, limited(seconds))[0] for seconds in (1, 2, 3, None)] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "cell", ["os.path.exists(path) and open(path).read()", "open(path, 'r+').read()", "%run {path}"]
)
def test_a_file_that_is_asked_for_opened_for_update_or_run_counts(empty, cell):
    path = empty.root / "helper.ipy"
    if "exists" not in cell:
        path.write_text("1")
    made = f"os.path.isdir({str(empty.root / 'out')!r}) or os.mkdir({str(empty.root / 'out')!r})"
    fetched = "os.path.exists(path + '.bin') or os.system(f'echo weights > {path}.bin')"
    scenario(empty.root, "reads", f"import os; path = {str(path)!r}", cell, made, fetched)
    assert empty.run({"factory_id": "reads"}).outcome.tolist() == ["completed"]
    assert left(empty, {"factory_id": "reads"}) == (0, 0)
    path.write_text("2")
    assert "file:helper.ipy changed" in why(empty, {"factory_id": "reads"})


def test_a_projects_file_that_a_relative_path_misses_is_named(empty, capsys):
    write(empty.root, "docs/a.txt", "A")
    write(empty.root, "cache/old.txt", "")
    write(empty.root, "scratch.txt", "")

    def answer(task):
        if not Path("scratch.txt").exists():
            Path("scratch.txt").write_text("")
            Path("scratch.txt").unlink()
        Path("cache/new").mkdir(parents=True, exist_ok=Path("cache").exists())
        return " ".join(glob.glob("docs/*.txt"))  # noqa: PTH207

    empty.run(Blueprint(agent=answer))
    assert "the code found no docs, since a run starts in an empty folder" in capsys.readouterr().err
    assert "In 1 run, the code found no docs," in empty.study_of("draft").notes[0]
    assert empty.run(Blueprint(agent=answer, inputs=["docs"])).output.tolist() == ["docs/a.txt"]
    assert "found no" not in capsys.readouterr().err


@pytest.mark.parametrize("mode", ["w", "r+"])
def test_a_run_cannot_overwrite_an_input(empty, mode):
    data = write(empty.root, "data.csv", "original")
    scenario(empty.root, "cleans", f"open('data.csv', '{mode}').write('cleaned')")
    runs = empty.run({"factory_id": "cleans", "inputs": ["data.csv"]})
    assert data.read_text() == "original" and "linked in by `inputs`" in runs.verdict_note[0]


def test_a_key_that_a_run_loads_by_itself_is_hidden(empty, server):
    key = "0f3a9c7be1d24856aa10"
    write(empty.root, ".env", key)

    def answer(task):
        os.environ["MY_API_KEY"] = (current_run().project_root / ".env").read_text()
        print(os.environ["MY_API_KEY"])
        Path("copy.txt").write_text(os.environ["MY_API_KEY"])
        return current_run().ask(os.environ["MY_API_KEY"])

    assert empty.run(Blueprint(agent=answer, runtime={"base_url": server.url})).output.tolist() == [
        "[secret MY_API_KEY]"
    ]
    assert key not in stored_text(empty)


def test_a_shell_command_and_a_table_that_a_function_writes_are_no_reads(empty, monkeypatch):
    TASKS.to_parquet(empty.root / "log.parquet")
    write_log = f"pq.write_table(pa.table({{'at': [time.time()]}}), {str(empty.root / 'log.parquet')!r})"
    imports = "import time, pyarrow as pa, pyarrow.parquet as pq"
    scenario(empty.root, "s", imports, "!true", f"def read_and_log(): {write_log}\nread_and_log()")
    monkeypatch.setenv("SHELL", "/bin/sh")
    empty.run({"factory_id": "s"})
    monkeypatch.delenv("SHELL")
    assert left(empty, {"factory_id": "s"}) == (0, 0)


def test_spelling_out_a_default_leaves_no_variant_out(empty):
    def answer(task, model="a", temperature=0):
        return model

    for models, config in ((["a", "b"], {}), (["a", "c"], {"temperature": 0})):
        empty.run(
            Blueprint(agent={"id": answer, "config": config}, factors={"dimensions": {"agent.model": models}})
        )
    assert sorted(empty.study_of("draft").runs.output) == ["a", "b", "c"]
