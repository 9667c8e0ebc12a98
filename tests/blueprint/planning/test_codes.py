import re
import shutil
from pathlib import Path

import pytest
import yaml
from support import CASES, manifests, scenario, write

from adgtk_nb import AdgtkError, Project

MANUAL = (Path(__file__).parents[3] / "docs/codes.md").read_text("utf-8")
ERROR_TABLE, WARNING_TABLE = MANUAL.split("## Warnings")
ERRORS = set(re.findall(r"^\| `(\w+)` \|", ERROR_TABLE, re.MULTILINE))
WARNINGS = set(re.findall(r"^\| `(\w+)` \|", WARNING_TABLE, re.MULTILINE))
SHARED = yaml.safe_load((CASES / "plans.yaml").read_text(encoding="utf-8"))


def errors(plan):
    return [finding for finding in plan.findings if finding.severity == "error"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Project(shutil.copytree(CASES / "lab", tmp_path_factory.mktemp("reference") / "lab"))


@pytest.mark.parametrize("case", SHARED, ids=lambda case: case.get("name") or case["errors"][0])
def test_a_reference_case_plans_as_listed(lab, case):
    plan = lab.plan(write(lab.root, "blueprints/case.yaml", case["blueprint"]))
    data = plan.to_dict()
    assert {finding.code for finding in errors(plan)} == set(case.get("errors", []))
    assert plan.valid == ("errors" not in case)
    assert {finding.code for finding in plan.findings} >= set(case.get("warnings", []))
    assert all(finding.file == "blueprints/case.yaml" and finding.line for finding in plan.findings)
    assert plan.counts.items() >= case.get("counts", {}).items()
    rows = [list(variant["values"].values()) for variant in data["variants"]]
    baselines = [row for row, variant in zip(rows, data["variants"], strict=True) if variant["baseline"]]
    found = {"variants": rows, "baseline": baselines and baselines[0], "seconds": plan.cost_bound["seconds"]}
    assert all(found[key] == case[key] for key in found.keys() & case.keys())


TOOL = "import adgtk_nb\n@adgtk_nb.register_to_factory(group='tool')\ndef lookup(city: str): ..."
SCORE = "factory_id: score\n"
CHAT = "dataset: capitals\nagent: chat\n"
TERSE = "dataset: capitals\nagent:\n  id: terse\n  config:\n"
VARY = "factors:\n  dimensions:\n    "
DEPTHS = SCORE + VARY + "depth: [1, 2]\n"
# A code, a blueprint whose last line is at fault, and words of the message.
BLUEPRINT_MISTAKES = [
    ("stop_early_unusable", DEPTHS + "stop_early: best", "add a `dataset`"),
    ("stop_early_unusable", CHAT + "evaluators: includes\nstop_early: best", "only one"),
    ("stop_early_unusable", CHAT + VARY + "agent.model: [a, b]\nstop_early: best", "required evaluator"),
    ("blueprint_invalid", CHAT + "evaluators:\n- includes\n- {id: regex, name: includes}", "also named"),
    ("blueprint_invalid", CHAT + "evaluators:\n- {id: regex, name: a}\n- {id: includes, name: a}", "also"),
    ("blueprint_invalid", CHAT + "evaluators:\n- {id: regex, name: cost}", "built-in metric"),
    ("metric_undeclared", CHAT + "evaluators: short\nmetrics: [exection_time]", "'execution_time'?"),
    ("blueprint_invalid", SCORE + "repetitons: 3", "did you mean 'repetitions'?"),
    ("blueprint_invalid", "scenario: score", "did you mean 'factory_id'?"),
    ("blueprint_invalid", CHAT + "max_cost: 5", "did you mean 'limits.max_cost'?"),
    ("blueprint_invalid", CHAT + "budget: 5", "did you mean 'limits.max_cost'?"),
    ("dataset_invalid", "agent: chat\ndataset: datasets/capitals.csv", "give its name, 'capitals'"),
    ("blueprint_invalid", CHAT + "model: m", "did you mean 'agent.config.model'?"),
    ("blueprint_invalid", "agent: [chat, noop]", "`factors.dimensions.agent`"),
    ("blueprint_invalid", SCORE + "factors:\n  depth: [1]", "use 'strategy', 'dimensions'"),
    ("blueprint_invalid", "agent:\n  id: chat\n  model: m", "use 'id' or 'config'"),
    ("blueprint_invalid", SCORE + "dataset:\n  ID: capitals", "did you mean 'id'?"),
    ("blueprint_invalid", DEPTHS + "  strategy: pairwse", "'pairwise'"),
    ("blueprint_invalid", SCORE + "stop_early: true", "'best' or 'difference'"),
    ("blueprint_invalid", SCORE + "repetitions: true", "should be a number"),
    ("blueprint_invalid", SCORE + "timeout_seconds: 2m", "should be a number, not '2m'"),
    ("blueprint_invalid", SCORE + "dataset: {id: capitals, task_ids: [1.10]}", "put it in quotes"),
    ("blueprint_invalid", SCORE + "inputs:\n- datasets\n- data", "does not exist"),
    ("blueprint_invalid", SCORE + "isolation: {network: off, sandbox: none}", "`sandbox: none`"),
    ("blueprint_invalid", SCORE + "inputs: [" + "x" * 300 + "]", "does not exist"),
    ("blueprint_invalid", SCORE + "evaluators:\n- {id: short, config: {mst: 1}}", "did you mean 'most'?"),
    ("blueprint_invalid", CHAT + "runtime:\n  base_url: http://a/v1,http://b/v1", "give one address"),
    ("blueprint_invalid", CHAT + "runtime:\n  base_url: http://a/v1 (staging)", "with no spaces"),
    ("blueprint_invalid", "description: nothing to run", "add `factory_id`"),
    ("dataset_invalid", SCORE + "dataset: capitls", "did you mean 'capitals'?"),
    ("dataset_invalid", SCORE + "dataset:\n  id: capitals\n  categories: [europe, afrika]", "'africa'?"),
    ("dataset_invalid", SCORE + "dataset:\n  id: capitals\n  task_ids: [pl, na]", "did you mean 'NA'?"),
    ("dataset_selection_empty", SCORE + "dataset:\n  id: capitals\n  categories: Europe", "'europe'?"),
    (
        "dataset_selection_empty",
        SCORE + "dataset: {id: capitals, categories: africa, task_ids: pl}",
        "loosen",
    ),
    ("scenario_unknown", "factory_id: notebooks/scenarios/score.ipynb", "'score'"),
    ("scenario_unknown", "factory_id: echo", "put your notebook in notebooks/scenarios/"),
    ("scenario_unknown", "factory_id: split\ninit_config:\n  splitter: wrds", "did you mean 'words'?"),
    ("scenario_parameter_unknown", SCORE + "init_config:\n  rate: 1\n  dept: 2", "did you mean 'depth'?"),
    (
        "scenario_parameter_unknown",
        "factory_id: split\ninit_config:\n  splitter:\n    factory_id: words\n    init_config: {lowr: on}",
        "did you mean 'lower'?",
    ),
    ("scenario_parameter_value", SCORE + "init_config:\n  tone: formel", "did you mean 'formal'?"),
    ("scenario_parameter_value", SCORE + "init_config:\n  depth: 1.5", "whole number"),
    ("scenario_parameter_value", SCORE + "init_config:\n  note: 3.10", "would become '3.1'"),
    (
        "scenario_parameter_value",
        "factory_id: split\ninit_config: {splitter: {factory_id: words, factory_init: 2}}",
        "boolean",
    ),
    ("scenario_parameter_value", SCORE + "init_config: {note: {factory_id: words}}", "should be text"),
    ("scenario_parameter_value", "factory_id: split", "needs the argument 'splitter'"),
    ("scenario_parameter_value", "factory_id: split\ninit_config: {splitter: sized}", "argument 'size'"),
    ("scenario_parameters_cell_missing", "factory_id: untagged\n" + VARY + "depth: [1]", "add the tag"),
    ("agent_unknown", "dataset: capitals\nagent: tense", "did you mean 'terse'?"),
    ("agent_unknown", "dataset: capitals\nagent: ghost", "'no-such-adapter', which is not in the factory"),
    ("agent_unknown", "dataset: capitals\n" + VARY + "agent:\n    - noop\n    - chatt", "'chat'?"),
    ("agent_parameter_unknown", TERSE + "    stile: long", "did you mean 'style'?"),
    ("agent_parameter_uncontrollable", TERSE + "    effort: high", "remove it"),
    ("agent_parameter_uncontrollable", "agent: {id: chat, config: {top_p: 1}}", "'nucleus'"),
    ("agent_parameter_value", TERSE + "    style: lon", "did you mean 'long'?"),
    (
        "agent_parameter_value",
        "dataset: capitals\nagent: {id: chat, config: {prompt: '{input} {idd}'}}",
        "'id'?",
    ),
    ("capability_unavailable", CHAT + "required_capabilities:\n- token_usage\n- token_use", "not offered"),
    ("runtime_unknown", CHAT + "runtime: gatway", "did you mean 'gateway'?"),
    ("runtime_unknown", CHAT + VARY + "runtime: [hosted, null]\nruntime: gatway", "'gateway'?"),
    ("runtime_mode_unsupported", CHAT + "runtime:\n  id: gateway\n  mode: runtime", "use 'router'"),
    ("runtime_mode_unsupported", CHAT + "runtime: {base_url: 'http://127.0.0.1', mode: direct}", "'runtime'"),
    ("runtime_lifecycle_unsupported", CHAT + "runtime:\n  id: hosted\n  lifecycle: managed", "'external'"),
    ("plugin_factor_without_runtime", CHAT + VARY + "memory:", "add a `runtime`"),
    ("plugin_factor_without_runtime", CHAT + VARY + "runtime: [switch, null]\n    memory:", "direct mode"),
    ("per_run_plugin_control_unsupported", CHAT + "runtime: hosted\n" + VARY + "memory:", "managed"),
    ("factor_unusable", SCORE + VARY + "dept: [1]", "did you mean 'depth'?"),
    ("factor_unusable", CHAT + VARY + "temperature: [1]", "did you mean 'agent.temperature'?"),
    ("factor_unusable", SCORE + VARY + "zzz: [1]", "no dimension in registry/"),
    ("factor_unusable", CHAT + VARY + "served_by: [a]", "only observed"),
    ("factor_unusable", CHAT + VARY + "agent.top_p: [1]", "only observed"),
    ("factor_unusable", SCORE + VARY + "depth:", "has no values"),
    ("factor_unusable", SCORE + VARY + "note: a, b", "`note: [a, b]`"),
    ("factor_unusable", "factory_id: bare\n" + VARY + "lr: {type: int, values: [1]}", "`lr: [a, b]`"),
    ("factor_unusable", "factory_id: bare\n" + VARY + "lr: [1, 1.0]", "repeats"),
    ("factor_unusable", "factory_id: bare\n" + VARY + "tag: [1.9, 1.10]", "put it in quotes"),
    ("factor_unusable", SCORE + VARY + "verbose: [on, true]", "repeats"),
    ("factor_unusable", SCORE + VARY + "threads:\n    - 1\n    - 0", "below the minimum"),
    ("factor_unusable", DEPTHS + "    deep:", "sets the same thing as 'depth'"),
    ("factor_unusable", CHAT + VARY + "who:\n    agent.model: [a]", "'noop' has no parameter 'model'"),
    ("factor_config_conflict", DEPTHS + "init_config:\n  depth: 1", "remove it from init_config"),
    ("factor_config_conflict", CHAT + VARY + "runtime: [hosted]\nruntime: {api_key_env: K}", "into a value"),
    ("evaluator_undeclared", SCORE + "evaluators:\n- short\n- include", "did you mean 'includes'?"),
    ("evaluator_not_implemented", SCORE + "evaluators: oracle", "not in the factory"),
    ("evaluator_not_implemented", SCORE + "evaluators: lonely", "(task, answer)"),
    ("metric_undeclared", SCORE + "metrics:\n- execution_time\n- total_token", "'total_tokens'?"),
    ("limit_runs", DEPTHS + "limits:\n  max_runs: 1", "2 runs are more than the limit of 1"),
    ("limit_variants", DEPTHS + "limits:\n  max_variants: 1", "pairwise"),
    ("limit_tasks", CHAT + "limits:\n  max_tasks: 2", "dataset.sample"),
    ("price_missing", CHAT + VARY + "size: [small]\nlimits: {max_cost: 1}", "'small' has no price"),
    ("comparison_without_factor", DEPTHS + "type: model_comparison", "`agent.model`"),
    ("comparison_without_factor", DEPTHS + "type: agent_comparison", "`agent`"),
    ("baseline_value_invalid", DEPTHS + "  baseline:\n    dept: 1", "did you mean 'depth'?"),
    ("baseline_value_invalid", DEPTHS + "  baseline:\n    depth: 3", "use 1 or 2"),
    ("baseline_not_in_matrix", DEPTHS + "  exclude: {depth: 1}\n  baseline: {depth: 1}", "excluded"),
    ("strategy_failed", DEPTHS + "  strategy: selected_factors", "`factors.selected` go together"),
    ("strategy_failed", DEPTHS + "  strategy: pairwise\n  selected: [depth]", "give both or neither"),
    ("strategy_failed", DEPTHS + "  combinations: [{depth: 1}]", "strategy: custom_matrix"),
    ("strategy_failed", DEPTHS + "  exclude: [{depth: 1}, {depth: 2}]", "leaves no variant"),
    ("strategy_failed", DEPTHS + "  exclude:\n  - {depth: 1}\n  - {dept: 1}", "did you mean 'depth'?"),
    ("metric_unavailable", SCORE + "metrics: [energy]", "no power meter"),
    (
        "metric_unavailable",
        CHAT + VARY + "size: [small]\nprices: {smal: {input: 1, output: 1}}\nmetrics: [cost]",
        "'small' has no price",
    ),
    ("plugin_applied_at_start", CHAT + "runtime: gateway\n" + VARY + "memory:", "`signal`"),
    ("timeout_undeclared", "factory_id: score", "add `timeout_seconds`"),
]
# A code, a file of the project, its text, the line at fault, and words of the message.
OTHER_FILE_MISTAKES = [
    ("bootstrap_failed", "parts.py", "x = 1\nx / 0", 2, "ZeroDivisionError"),
    ("bootstrap_failed", "parts.py", "\n#\ndef f(:", 2, "SyntaxError"),
    ("bootstrap_failed", "bootstrap.py", "def user_code():\n    raise SystemExit(3)", 2, "SystemExit"),
    ("bootstrap_failed", "bootstrap.py", "from adgtk.factory import x", 1, "`from adgtk_nb`"),
    ("descriptor_invalid", "registry/x.yaml", "id: a\nkind: metrc", 2, "did you mean 'metric'?"),
    (
        "descriptor_invalid",
        "registry/x.yml",
        "kind: metric\nid: a\n---\nkind: metric\nid: b\nunits: s",
        6,
        "'unit'?",
    ),
    ("descriptor_invalid", "registry/x.yaml", "kind: metric\nid: a\nkind: metric", 3, "duplicate key"),
    ("descriptor_invalid", "registry/x.yaml", "- kind: metric", 1, "`---`"),
    ("descriptor_invalid", "registry/x.yaml", "kind: plugin\nid: memory", 2, "registry/runtimes.yaml"),
    ("descriptor_invalid", "registry/x.yaml", "kind: plugin\nid: a\nversion: 1.10", 3, "in quotes"),
    (
        "descriptor_invalid",
        "registry/x.yaml",
        "kind: dimension\nid: a\nsource: agent.model",
        1,
        "agent.config",
    ),
    (
        "descriptor_invalid",
        "registry/x.yaml",
        "{kind: dimension, id: a, source: agent.id, env: A}",
        1,
        "env.A",
    ),
    ("descriptor_invalid", "registry/x.yaml", "kind: runtime\nid: a\ncommand: serve", 3, "list of words"),
    ("descriptor_invalid", "notebooks/scenarios/score.ipynb", "{\n<<<<<<<", 2, "not a notebook"),
    ("dataset_invalid", "datasets/capitals.csv", "id,input\na,x\na,y", 3, "duplicate id"),
]


@pytest.mark.parametrize(("code", "text", "words"), BLUEPRINT_MISTAKES)
def test_one_mistake_gives_one_finding_with_its_line_and_a_remedy(plan, code, text, words):
    planned = plan(text)
    [finding] = [each for each in planned.findings if each.severity == "error" or each.code == code]
    assert (finding.code, finding.file, finding.line) == (code, "blueprints/b.yaml", text.count("\n") + 1)
    assert words in finding.message
    assert planned.valid == (code in WARNINGS)


@pytest.mark.parametrize(("code", "file", "text", "line", "words"), OTHER_FILE_MISTAKES)
def test_a_mistake_in_another_file_is_shown_there(rich, code, file, text, line, words):
    write(rich.root, file, text)
    [finding] = errors(rich.plan("depth"))
    assert (finding.code, finding.file, finding.line) == (code, file, line)
    assert words in finding.message


def test_every_code_is_tried_raised_and_documented():
    # A class from a cell is tried with the factory, and the others in test_benchmark_page.py.
    elsewhere = {
        "component_not_importable",
        "expected_unusable",
        "evaluator_lenient",
        "dataset_header_doubtful",
        "cluster_assumed",
    }
    assert {case[0] for case in BLUEPRINT_MISTAKES + OTHER_FILE_MISTAKES} | elsewhere == ERRORS | WARNINGS


def test_every_wrong_name_is_reported_at_once_in_the_order_of_their_lines(plan):
    planned = plan("""
        factory_id: score
        init_config: {rate: fast}
        repetitions: 2
        dataset: capitls
        runtime: nowhere
        agent: {id: terse, config: {stile: long}}
        factors:
          dimensions:
            dept: [1]
            tone: [loud]
          baseline: {note: a}
        evaluators: [vibes]
        metrics: [happiness]
    """)
    assert [(finding.line, finding.code) for finding in errors(planned)] == [
        (2, "scenario_parameter_value"),
        (4, "dataset_invalid"),
        (5, "runtime_unknown"),
        (6, "agent_parameter_unknown"),
        (12, "evaluator_undeclared"),
        (13, "metric_undeclared"),
    ]


def test_errors_of_the_schema_come_first_and_alone(plan):
    planned = plan("factory_id: split\nfactors: {stratgy: pairwise}\nruntime: nowhere\nseeed: 1")
    assert [finding.code for finding in errors(planned)] == ["blueprint_invalid"] * 2


def test_a_broken_descriptor_or_bootstrap_is_not_also_an_unknown_id(rich, plan):
    write(rich.root, "registry/agents.yaml", "kind: agent\nid: terse\nadaptor: chat")
    assert [finding.code for finding in errors(plan("agent: terse"))] == ["descriptor_invalid"]
    (rich.root / "registry/agents.yaml").unlink()
    write(rich.root, "parts.py", "1 / 0")
    assert [finding.code for finding in errors(plan("factory_id: split"))] == ["bootstrap_failed"]


@pytest.mark.parametrize(("line", "words"), [("lound: true", "'loud'?"), ("loud: very", "'very'")])
def test_a_descriptor_may_fix_only_what_its_adapter_takes(rich, plan, line, words):
    write(rich.root, "registry/x.yaml", f"kind: agent\nid: mine\nadapter: echo\nconfig:\n  {line}")
    [finding] = errors(plan("agent: mine"))
    assert (finding.code, finding.file, finding.line) == ("descriptor_invalid", "registry/x.yaml", 5)
    assert words in finding.message


def test_a_misspelt_adapter_gets_a_suggestion(rich, plan):
    write(rich.root, "registry/x.yaml", "{kind: agent, id: mine, adapter: chta}")
    assert "did you mean 'chat'?" in errors(plan("agent: mine"))[0].message


def test_a_descriptor_may_name_components_by_their_ids(rich, plan):
    write(rich.root, "graders.py", TOOL)
    write(rich.root, "registry/x.yaml", "{kind: agent, id: mine, adapter: chat, config: {tools: [lookup]}}")
    planned = plan("agent: mine\ndataset: capitals")
    assert [tool["function"]["name"] for tool in planned.first_request["tools"]] == ["lookup"]
    assert "tool:lookup" in planned.pins


def test_a_value_that_a_descriptor_allows_must_suit_its_adapter_too(rich, plan):
    write(rich.root, "registry/x.yaml", "{kind: agent, id: mine, adapter: echo, parameters: {loud: {}}}")
    [finding] = errors(plan("agent: {id: mine, config: {loud: very}}"))
    assert finding.code == "agent_parameter_value" and "loud" in finding.message


def test_a_notebook_with_no_parameters_cell_runs_as_it_is(rich, plan):
    scenario(rich.root, "fixed", "x = 1")
    assert plan("factory_id: fixed\n" + VARY + "threads: [1, 2]").valid


@pytest.mark.parametrize("key", ["runtime: {base_url: 'http://a', api_key_env: %s}", "secrets: [%s]"])
@pytest.mark.parametrize("pasted", ["sk-12345", "hf_" + "aB3" * 11])
def test_a_key_pasted_in_place_of_its_variable_is_not_repeated(plan, key, pasted):
    planned = plan(CHAT + key % pasted)
    assert not planned.valid and pasted not in repr(planned)


@pytest.mark.parametrize("name", ["../outside", "/etc", "a/../../outside", "..\\outside", "C:outside", "."])
def test_a_name_cannot_lead_outside_the_project(rich, name):
    write(rich.root.parent, "outside.csv", "input\nx")
    write(rich.root.parent, "outside/task/description.md", "x")
    for keys in ({"dataset": name}, {"inputs": [name]}, {"factory_id": name}):
        assert not rich.plan({"factory_id": "score"} | keys).valid
    assert not rich.plan(name).valid
    with pytest.raises(AdgtkError, match="cannot be a name"):
        rich.plan({"factory_id": "score"}, name=name)
    for keys in ({"name": name}, {"experiments": [name]}, {"template": name}):
        with pytest.raises(AdgtkError, match=r"cannot be a name|not inside the project"):
            rich.study({"experiments": ["depth"]} | keys)


def test_a_shared_notebook_that_never_solves_tasks_is_told_so(empty):
    scenario(empty.root, "idle", "x = 1")
    empty.run({"factory_id": "idle", "isolation": {"process": "shared"}})
    [manifest] = manifests(empty.root)
    assert "never called solve_tasks" in manifest["error"]["message"]
