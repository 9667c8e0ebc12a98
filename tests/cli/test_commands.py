import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import nbformat
import pandas
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from support import CASES, command, manifests, scenario, write

from adgtk_nb import Project, cli

REPOSITORY = Path(__file__).parents[2]
GRADED = "agent: reference\ndataset: {id: capitals, task_ids: [pl]}\nevaluators: [%s]\ndescription: Graded"


class Done(NamedTuple):
    status: int
    out: str
    err: str


def process(folder, *words, start=("-m", "adgtk_nb")):
    done = subprocess.run([sys.executable, *start, *words], cwd=folder, capture_output=True, text=True)
    return Done(done.returncode, done.stdout, done.stderr)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    lab = Project(shutil.copytree(CASES / "lab", tmp_path_factory.mktemp("cli") / "lab"))
    write(lab.root, "blueprints/graded.yaml", GRADED % "{id: regex, config: {pattern: Krakow}}")
    return lab, process(lab.root, "run", "graded")


@pytest.fixture
def ran(recorded, lab):
    """The lab, with one failed run of `graded`."""
    shutil.copytree(recorded[0].root, lab.root, dirs_exist_ok=True)
    return lab


def test_init_makes_a_project_whose_blueprints_are_all_valid(command, tmp_path, monkeypatch):
    status, out, _ = command("init", str(tmp_path / "new é"))
    monkeypatch.chdir(tmp_path / "new é" / "blueprints")
    assert status == 0 and re.search(r"adgtk-nb run (\S+)", out)[1] in Project().blueprints
    assert command("validate")[0] == 0
    assert not list((tmp_path / "new é").rglob("__pycache__"))


def test_init_overwrites_nothing(command, tmp_path):
    mine = write(tmp_path, "new/bootstrap.py", "mine")
    status, _, err = command("init", str(mine.parent))
    assert status == 1 and "would be overwritten" in err
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "mine"
    assert command("init", str(mine))[0] == 1


def test_lists_have_one_line_for_each_entry_and_no_trailing_space(command, lab):
    write(lab.root, "blueprints/long.yml", "description: |\n  [red]Two\n  lines :smile: " + "x" * 200)
    write(lab.root, "blueprints/torn.yaml", "a: [")
    status, out, _ = command("list")
    _, depth, long, torn = out.splitlines()
    assert status == 0 and depth.endswith("no descriptors") and "[red]Two lines :smile: xxx" in long
    assert "unreadable" in torn
    assert "holds no study" in command("study", "list")[1]
    write(lab.root, "studies/s.yaml", "{description: Why, experiments: [depth]}")
    assert command("study", "list")[1] == "study  description\ns      Why\n"


def test_factory_lists_components_and_descriptors_by_group(command, lab):
    status, out, _ = command("factory")
    rows = {tuple(line.split()[:2]) for line in out.splitlines()}
    assert status == 0 and {("scenario", "score"), ("agent", "chat"), ("metric", "energy")} <= rows
    assert {line.split()[0] for line in command("factory", "runtime")[1].splitlines()[1:]} == {"runtime"}
    assert command("factory", "agents") == (1, "", "there is no group 'agents'; did you mean 'agent'?\n")
    write(lab.root, "bootstrap.py", "1 / 0")
    status, out, err = command("factory")
    assert status == 1 and "chat" in out and err.startswith("bootstrap.py:1: bootstrap_failed")


def test_validate_checks_every_blueprint_or_those_named(command, lab):
    write(lab.root, "blueprints/bad.yaml", "timeout_seconds: 1\nfactory_id: scor")
    finding = "blueprints/bad.yaml:2: scenario_unknown: there is no scenario 'scor'; did you mean 'score'?"
    assert command("validate") == (1, f"bad: refused\ndepth: valid\n{finding}\n", "")
    assert command("validate", "depth", "blueprints/depth.yaml")[0] == 0
    status, out, _ = command("validate", "--json")
    assert status == 1 and [(row["valid"], len(row["findings"])) for row in json.loads(out)] == [
        (False, 1),
        (True, 0),
    ]


def test_plan_shows_the_counts_the_bound_and_the_variants(command):
    status, out, _ = command("plan", "depth", "--variants")
    assert status == 0 and "3 tasks × 4 variants × 2 repetitions = 24 runs" in out and "24 min" in out
    assert [line.split()[1:] for line in out.splitlines()[-4:-2]] == [
        ["1", "plain", "baseline"],
        ["1", "formal"],
    ]
    assert not re.search(" $", out, re.MULTILINE)


@pytest.mark.parametrize("words", [("plan", "depth", "--variants"), ("validate",)])
def test_json_stays_pure_whatever_bootstrap_prints(command, lab, words):
    write(lab.root, "bootstrap.py", "import os\nprint('printed')\nos.write(1, b'written')")
    status, out, err = command(*words, "--json")
    assert status == 0 and json.loads(out) and "printed" in err and "written" in err


def test_the_json_of_a_plan_is_its_dict_and_is_documented(command, ran):
    assert json.loads(command("plan", "depth", "--json")[1]) == ran.plan("depth").to_dict()
    status, out, _ = command("plan", "absent", "--json")
    assert status == 1 and json.loads(out)["findings"][0]["code"] == "blueprint_invalid"
    data = json.loads(command("plan", "graded", "--json")[1])
    assert data["outlook"]["done"] == 1
    documented = set(re.findall(r"`(\w+)`", (REPOSITORY / "docs/interfaces.md").read_text("utf-8")))
    assert {*data, *data["outlook"], *data["variants"][0], *data["findings"][0]} <= documented


def test_a_fail_verdict_is_a_result_and_resume_makes_nothing(recorded, command, ran):
    assert recorded[1].status == 0 and "1 run made" in recorded[1].err
    status, _, err = command("run", "graded", "--resume", "--workers", "2")
    assert status == 0 and "1 already done" in err
    assert [manifest["verdict"] for manifest in manifests(ran.root)] == ["fail"]


def test_a_run_that_raises_gives_status_1(command, lab):
    scenario(lab.root, "broken", "1 / 0")
    write(lab.root, "blueprints/broken.yaml", "factory_id: broken")
    status, _, err = command("run", "broken")
    assert status == 1 and "scenario_error" in err and "ZeroDivisionError" in err


def test_regrade_lists_the_verdicts_that_changed(command, ran):
    write(ran.root, "blueprints/graded.yaml", GRADED % "exact_match")
    status, out, _ = command("regrade", "graded")
    assert status == 0 and out.splitlines()[-1].split() == ["1", "pl", "fail", "pass"]


def test_export_writes_each_format(command, ran):
    assert [row["output"] for row in csv.DictReader(io.StringIO(command("export")[1]))] == ["Warsaw"]
    assert json.loads(command("export", "graded", "--format", "json")[1])[0]["task_id"] == "pl"
    assert command("export", "--output", "out/runs.parquet") == (0, "", "")
    assert list(pandas.read_parquet(ran.root / "out/runs.parquet")["verdict"]) == ["fail"]


def test_export_names_a_suffix_or_a_file_that_it_cannot_write(command, ran):
    status, _, err = command("export", "--output", "runs.xlsx")
    assert status == 1 and "--format" in err and not (ran.root / "runs.xlsx").exists()
    status, _, err = command("export", "--output", "blueprints")
    assert status == 1 and "blueprints" in err


@pytest.mark.parametrize("words", [("report", "graded"), ("study", "run", "s")])
def test_a_report_is_written_and_its_path_is_printed(command, ran, words):
    write(ran.root, "studies/s.yaml", "{description: Graded, experiments: [graded]}")
    template = new_notebook(cells=[new_code_cell("print(spec['description'])")])
    write(ran.root, "notebooks/report_template.ipynb", nbformat.writes(template))
    status, out, _ = command(*words)
    assert status == 0 and "Graded" in (ran.root / out.split("Report: ")[1].strip()).read_text("utf-8")


@pytest.mark.parametrize("name", ["plan", "validate", "run", "regrade", "report", "export", "study run"])
def test_a_missing_file_gives_one_message(command, lab, name):
    write(lab.root, "studies/depth.yaml", "experiments: [depth]")
    status, out, err = command(*name.split(), "dept")
    assert status == 1 and (out + err).count("did you mean 'depth'?") == 1


@pytest.mark.parametrize("name", ["plan", "validate", "run", "regrade", "study run"])
def test_bad_yaml_gives_one_message_with_its_line(command, lab, name):
    for folder in ("blueprints", "studies"):
        write(lab.root, f"{folder}/torn.yaml", "description: a\nfactors:\n\tb: 1")
    status, out, err = command(*name.split(), "torn")
    assert status == 1 and len(re.findall(r"torn.yaml:3: .*indented with a tab", out + err)) == 1
    assert not (lab.root / "results").exists()


def test_an_absent_extra_gives_one_message(lab):
    without = ("-c", "import sys; sys.modules['distributed'] = None; from adgtk_nb.cli import main; main()")
    status, _, err = process(lab.root, "run", "depth", "--scheduler", "127.0.0.1:9", start=without)
    assert status == 1 and len(err.splitlines()) == 1 and "extra `dask`" in err


def test_a_module_that_a_runtime_requires_is_named_before_any_run(command, lab):
    text = "{kind: runtime, id: r, base_url: 'http://127.0.0.1:{port}', command: [x], requires: [absent_one]}"
    write(lab.root, "registry/r.yaml", text)
    write(lab.root, "blueprints/b.yaml", "{agent: chat, runtime: r, dataset: capitals}")
    status, _, err = command("run", "b")
    assert status == 1 and err.count("absent_one") == 1 and not manifests(lab.root)


@pytest.mark.parametrize(
    "words", ["", "study", "plot", "plan", "run depth --workers 0", "export --format xml"]
)
def test_wrong_usage_gives_status_2(command, words):
    status, out, err = command(*words.split())
    assert status == 2 and "Usage:" in out + err


def test_outside_a_project_the_way_to_make_one_is_told(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, err = command("validate")
    assert status == 1 and "adgtk-nb init" in err


def test_a_reader_that_leaves_early_causes_no_message(lab):
    read, written = os.pipe()
    os.close(read)
    words = [sys.executable, "-m", "adgtk_nb", "plan", "depth", "--json"]
    done = subprocess.run(words, cwd=lab.root, stdout=written, stderr=subprocess.PIPE)
    os.close(written)
    assert done.stderr == b""


def test_help_loads_no_heavy_library_and_the_page_has_every_command(lab):
    status, _, err = process(lab.root, "--help", start=("-X", "importtime", "-m", "adgtk_nb"))
    assert status == 0 and not re.search(r"\| +(pandas|numpy|pydantic|IPython)$", err, re.MULTILINE)
    names = {
        prefix + (entry.name or entry.callback.__name__)
        for prefix, app in (("", cli.app), ("study ", cli.studies))
        for entry in app.registered_commands
    }
    page = (REPOSITORY / "docs/interfaces.md").read_text("utf-8").partition("| Exit status")[0]
    assert set(re.findall(r"^\| `((?:study )?[a-z]+)", page, re.MULTILINE)) == names


def test_run_works_with_progress_bars_turned_off(lab, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    write(lab.root, "blueprints/quiet.yaml", "agent: noop")
    process = command(lab.root, "run", "quiet")
    assert "quiet: 1 run made" in process.communicate()[0] and process.returncode == 0
