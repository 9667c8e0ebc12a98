"""Awkward parameters and misbehaving notebooks, through the whole runner, on warm and cold kernels."""

import ast
import json
import shutil
import sys
import textwrap
from datetime import datetime
from pathlib import Path

import psutil
import pytest
from support import manifests, scenario, write

from adgtk_nb import Blueprint, Project

STARTS = ["warm", pytest.param("cold", marks=pytest.mark.slow)] if sys.platform == "linux" else ["cold"]
pytestmark = pytest.mark.filterwarnings("ignore:.*my-old-conda-env")
SECRET = "sk-very-secret-0123456789"
BEGIN = """
import os, subprocess, sys, time
from adgtk_nb import MetricTracker, ObservationWriter, RunResult, current_run
run, log = current_run(), ObservationWriter("test")
"""
WAYS = {
    "fine": "log.note(os.getcwd())",
    "exits": "sys.exit(0)",
    "magic": "",
    "asks": "input('name?')",
    "dies": "log.note('one'); log.warn('two'); open('left.txt', 'w').close(); os._exit(1)",
    "floods": "for i in range(100_000): print('line', i)",
    "odd_numbers": "import numpy as np; metrics = {'n': np.int64(3), 'nan': np.nan, 'inf': np.inf}",
    "table": "import pandas as pd; metrics = {'frame': pd.DataFrame({'a': [1]})}",
    "tells": """
        key = os.environ['TEST_KEY']
        print(key); os.system('echo $TEST_KEY'); display({'k': key}); log.note(key)
        (run.folders.other / 'dump.txt').write_text(key); open('kept.txt', 'w').write(key)
        metrics = {'said': key}
        """,
    "raises_secret": "raise RuntimeError('bad key ' + os.environ['TEST_KEY'])",
}


@pytest.fixture(params=STARTS, scope="module")
def start(request):
    return request.param


def project(folder):
    (folder / "blueprints").mkdir(parents=True)
    return Project(folder)


@pytest.fixture(scope="module")
def troubled(start, tmp_path_factory):
    """One execution in which each variant misbehaves in its own way."""
    lab = project(tmp_path_factory.mktemp("ways") / "exp{a} é")
    ways = {name: textwrap.dedent(code) for name, code in WAYS.items()}
    scenario(
        lab.root,
        "ways",
        BEGIN + f"metrics = {{'score': 1}}\nways = {ways!r}",
        "if way == 'magic':\n    %nosuchmagic\nelse:\n    exec(ways[way])",
        "run.finish(RunResult(metrics=metrics, verdict='pass'))",
        parameters="way = 'fine'",
        kernel="my-old-conda-env",
    )
    keys = {"kernel": start, "keep_workspace": True}
    draft = Blueprint(
        factory_id="ways", factors={"dimensions": {"way": list(WAYS)}}, isolation=keys, secrets=["TEST_KEY"]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_KEY", SECRET)
        lab.save(draft, "ways")
        execution = lab.start("ways", workers=2)
        execution.wait()
    return lab, execution, {manifest["factors"]["way"]: manifest for manifest in manifests(lab.root)}


def folder_of(lab, manifest):
    return lab.root / "results" / f"{manifest['run_id']}.{manifest['experiment_name']}"


@pytest.mark.parametrize(
    ("way", "cause"), [("exits", "sys.exit(0)"), ("magic", "nosuchmagic"), ("asks", "input()"), ("dies", "1")]
)
def test_an_early_end_is_a_scenario_error_that_names_the_cell_and_the_cause(troubled, way, cause):
    manifest = troubled[2][way]
    assert (manifest["outcome"], manifest["status"], manifest["verdict"]) == (
        "scenario_error",
        "failed",
        "fail",
    )
    assert "cell 3" in manifest["error"]["message"]
    assert cause in manifest["error"]["message"]


def test_a_dead_kernel_keeps_its_observations_and_its_notebook(troubled):
    lab, _, by_way = troubled
    assert [it["message"] for it in by_way["dies"]["observations"]] == ["one", "two"]
    assert "exec(ways[way])" in (folder_of(lab, by_way["dies"]) / "scenario.ipynb").read_text("utf-8")
    assert "left.txt" in (folder_of(lab, by_way["dies"]) / "workspace.diff").read_text("utf-8")
    assert by_way["fine"]["verdict"] == "pass"


def test_an_absent_kernel_gives_this_interpreter_and_the_manifest_says_so(troubled, start):
    kernel = troubled[2]["fine"]["environment"]["kernel"]
    assert (kernel["requested"], kernel["start"]) == ("my-old-conda-env", start)
    assert "not installed" in kernel["note"]


def test_a_flood_completes_with_its_metrics_and_a_capped_notebook(troubled):
    lab, _, by_way = troubled
    stored = (folder_of(lab, by_way["floods"]) / "scenario.ipynb").read_text("utf-8")
    assert by_way["floods"]["result_metrics"] == {"score": 1}
    assert len(stored) < 300_000
    assert "Output is capped" in stored
    assert "line 99999" in stored


def test_odd_numbers_are_strict_json_and_a_table_is_refused_by_name(troubled):
    by_way = troubled[2]
    assert by_way["odd_numbers"]["result_metrics"] == {"n": 3, "nan": None, "inf": None}
    assert by_way["table"]["outcome"] == "scenario_error"
    assert "'frame'" in by_way["table"]["error"]["message"]


def test_a_secret_is_in_no_file(troubled):
    lab, execution, by_way = troubled
    assert by_way["tells"]["verdict"] == "pass"
    assert "bad key [secret TEST_KEY]" in by_way["raises_secret"]["error"]["message"]
    assert [
        path for path in lab.root.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ] == []
    assert SECRET not in repr(execution.progress)


def test_every_failure_is_listed(troubled):
    _, execution, by_way = troubled
    failed = [by_way[way]["run_id"] for way in ("exits", "magic", "asks", "dies", "table", "raises_secret")]
    assert sorted(failure.run_id for failure in execution.progress.failures) == sorted(failed)


def test_every_run_leaves_its_whole_folder_and_is_registered(troubled):
    lab, _, by_way = troubled
    whole = {"run.exp.config.yaml", "scenario.ipynb"} | {
        f"conclusion/{name}" for name in ("run.manifest.json", "report.md", "results.yaml")
    }
    for manifest in by_way.values():
        folder = folder_of(lab, manifest)
        present = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
        assert whole <= present
        assert not [name for name in present if name.startswith(".")]
        assert datetime.fromisoformat(manifest["timestamp_end"]).tzinfo
        assert str(lab.root) not in json.dumps(manifest | {"error": None}, ensure_ascii=False)
    index = json.loads((lab.root / ".tracking/runs.json").read_text("utf-8"))
    assert [entry["run_id"] for entry in index] == [str(n + 1) for n in range(len(WAYS))]


def test_a_workspace_is_gone_after_its_run(troubled):
    assert not Path(troubled[2]["fine"]["observations"][0]["message"]).exists()


def test_values_reach_the_notebook_unchanged_with_their_types(start, tmp_path):
    lab = project(tmp_path / "exp{a} é")
    scenario(
        lab.root,
        "echo",
        BEGIN + "log.note(repr([text, nothing, small, code, nested, model, s, u, items]))",
        parameters="""
        text = nothing = small = code = nested = model = None
        s = "a=b"
        u: str | None = None
        items = [
            1,  # one
            2,
        ]
        """,
        kernel=None,
    )
    write(
        lab.root,
        "blueprints/echo.yaml",
        rf"""
        factory_id: echo
        isolation: {{kernel: {start}}}
        init_config:
          text: "it's \"q\" \\n\n{{braces}} 🙂"
          nothing: null
          small: 1e-5
          code: "695e0514"
          nested: {{1: {{2: [x]}}}}
          s: "c=d"
          u: here
          items: [3]
        factors:
          dimensions:
            model: [org/model, ../up]
        """,
    )
    runs = lab.run("echo")
    assert runs.outcome.tolist() == ["completed"] * 2
    assert runs.verdict.tolist() == ["inconclusive"] * 2
    assert sorted(path.name for path in lab.root.glob("results/*.echo")) == ["1.echo", "2.echo"]
    for manifest in manifests(lab.root):
        model = manifest["factors"]["model"]
        sent = [
            'it\'s "q" \\n\n{braces} 🙂',
            None,
            1e-5,
            "695e0514",
            {1: {2: ["x"]}},
            model,
            "c=d",
            "here",
            [3],
        ]
        assert ast.literal_eval(manifest["observations"][0]["message"]) == sent


@pytest.mark.slow
def test_an_endless_loop_times_out_and_leaves_no_process(start, empty):
    child = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(999)'], start_new_session=True)"
    loop = f"log.note(str({child}.pid)); log.note(str(os.getpid()))\nwhile True: time.sleep(0.01)"
    scenario(empty.root, "loop", BEGIN, loop)
    run = empty.run(Blueprint(factory_id="loop", timeout_seconds=6, isolation={"kernel": start})).iloc[0]
    assert (run.outcome, run.verdict, run.passed) == ("timeout", "fail", 0)
    [manifest] = manifests(empty.root)
    assert [psutil.pid_exists(int(it["message"])) for it in manifest["observations"]] == [False, False]


def test_the_deadline_is_for_the_whole_run_not_for_each_cell(start, empty):
    scenario(empty.root, "slow", "import time", *["time.sleep(0.5)"] * 40)
    runs = empty.run(Blueprint(factory_id="slow", timeout_seconds=1.2, isolation={"kernel": start}))
    assert runs.outcome.tolist() == ["timeout"]


@pytest.mark.slow
def test_64_runs_on_16_workers_share_no_file_port_or_number(start, empty):
    code = """
    import os, time
    open("out.txt", "x").write(str(os.getpid())); time.sleep(0.05)
    assert open("out.txt").read() == str(os.getpid())
    """
    scenario(empty.root, "writer", code)
    runs = empty.run(Blueprint(factory_id="writer", repetitions=64, isolation={"kernel": start}), workers=16)
    assert set(runs.outcome) == {"completed"}
    assert sorted(map(int, runs.run_id)) == sorted(runs.repetition) == list(range(1, 65))


def test_repetitions_draw_different_numbers_and_a_copy_of_the_project_draws_the_same(start, empty, tmp_path):
    draw = "import numpy as np; run.finish(RunResult(metrics={'x': np.random.rand()}))"
    scenario(empty.root, "draw", BEGIN + draw)
    empty.save(Blueprint(factory_id="draw", repetitions=5, isolation={"kernel": start}), "draw")
    copy = Project(shutil.copytree(empty.root, tmp_path / "copy"))
    first, second = (lab.run("draw", workers=2).sort_values("repetition").metric_x for lab in (empty, copy))
    assert first.nunique() == 5
    assert first.tolist() == second.tolist()
