import random
import shutil

import ipywidgets as w
import pytest
import yaml
from support import CASES, new_project, scenario, until, write
from widget_user import (
    buttons,
    control,
    enter,
    fields,
    having,
    keys,
    options,
    parts,
    press,
    tab,
    unfold,
    vary,
    words,
    yaml_box,
)

from adgtk_nb import AdgtkError, Blueprint, Composer, Project

EVERY_KEY = """
    schema_version: 1
    version: "1.0"
    description: "Is <b>$x$</b> text?"
    type: configuration
    factory_id: score
    init_config: {note: null, rate: 1.0e-5}
    inputs: [datasets]
    agent: {id: chat, config: {system: "a\\nb\\n", stop: ["x, y", "\\n"], extra_body: {bias: {7: -1}}}}
    runtime: {id: hosted, mode: router, lifecycle: external, max_concurrency: 2}
    dataset: {id: capitals, categories: [europe], task_ids: [pl, is], sample: 1, columns: {input: input}}
    factors:
      strategy: custom_matrix
      dimensions: {depth: {low: 1, high: 9}, tone: null, agent.prompt: {a: "{input}", b: "Q: {input}"}}
      baseline: {depth: low}
      combinations: [{depth: low}, {depth: high}]
      exclude: [{tone: curt}]
    repetitions: 2
    seed: 4
    timeout_seconds: 9.5
    retries: 1
    isolation: {kernel: cold, keep_workspace: true}
    evaluators: [{id: regex, config: {pattern: a}}, {id: regex, config: {pattern: b}}]
    metrics: [total_tokens]
    required_capabilities: [token_usage]
    prices: {small: {input: 1, output: 2}}
    limits: {max_runs: 50}
    secrets: [MY_KEY]
"""


@pytest.fixture
def composer(lab):
    return Composer(lab, {"factory_id": "score", "timeout_seconds": 60})


@pytest.fixture
def ported(tmp_path):
    root = shutil.copytree(CASES / "adgtk-project", tmp_path / "ported")
    source = root / "sentiment.py"
    text = source.read_text(encoding="utf-8")
    for module in ("experiment.result", "factory", "tracking"):
        text = text.replace(f"from adgtk.{module} ", "from adgtk_nb ")
    source.write_text(text, encoding="utf-8")
    return Project(root)


def test_every_key_has_a_field_and_each_parameter_the_input_that_suits_it(composer):
    unfold(composer)
    reached = {(line.field.fixed_at or line.field.at)[0] for line in having(composer, "field")}
    assert Blueprint.model_fields.keys() - reached == {"schema_version"}
    assert options(composer, "tone") == ["plain", "formal", "curt"]
    assert options(composer, "verbose") == ["off", "on"]
    assert control(composer, "note").placeholder == "a=b"
    enter(composer, "Agent", "chat")
    assert isinstance(control(composer, "system"), w.Textarea)
    assert "At least 0, at most 1." in words(fields(composer)["top_p"])
    enter(composer, "stop", "a, b\n{c}")
    enter(composer, "rate", "1e-5")
    enter(composer, "note", "007")
    assert keys(composer)["init_config"] == {"rate": 1e-5, "note": "007"}
    assert keys(composer)["agent"]["config"] == {"stop": ["a, b", "{c}"]}


def test_the_plan_follows_two_new_factors(composer):
    enter(composer, "Dataset", "capitals")
    vary(composer, "depth", "1, 2, 4")
    vary(composer, "tone")
    press(fields(composer)["tone"], "curt")
    assert composer.plan.counts == {"tasks": 3, "variants": 6, "repetitions": 1, "runs": 18}
    assert "3 tasks 6 variants 1 repetition 18 runs" in words(composer)
    assert keys(composer)["factors"] == {"dimensions": {"depth": [1, 2, 4], "tone": ["plain", "formal"]}}
    press(fields(composer)["Categories"], "europe")
    enter(composer, "Strategy", "one_factor_at_a_time")
    assert composer.plan.counts["runs"] == 8


def test_typing_does_not_replace_the_input(composer):
    vary(composer, "depth")
    before = control(composer, "depth")
    for typed in ("1,", "1, [", "1, 2", ""):
        enter(composer, "depth", typed)
        assert control(composer, "depth") is before
        assert before.value == typed


def test_a_text_factor_keeps_its_values_as_typed(composer):
    unfold(composer)
    vary(composer, "note", '1.10, org/model, "a, b", null')
    assert keys(composer)["factors"]["dimensions"]["note"] == ["1.10", "org/model", "a, b", None]


def test_prompts_vary_under_names(lab):
    composer = Composer(lab, {"agent": "chat", "dataset": "capitals"})
    vary(composer, "prompt")
    press(fields(composer)["prompt"], "Add a value")
    name, _, text, _ = having(composer, "named")[1].children
    name.value, text.value = "stepwise", "Think, then answer:\n{input}"
    assert list(composer.plan.variants["agent.prompt"]) == ["first", "stepwise"]
    assert composer.plan.to_dict()["variants"][1]["agent_parameters"]["prompt"] == text.value
    name.value = "first"
    assert "two values have the name 'first'" in words(fields(composer)["prompt"])


def test_fixing_a_factor_keeps_the_baseline_value_and_drops_what_named_it(lab):
    dimensions = {"depth": [1, 2], "tone": None}
    factors = {"dimensions": dimensions, "baseline": {"depth": 2}, "exclude": [{"depth": 1, "tone": "curt"}]}
    composer = Composer(lab, {"factory_id": "score", "factors": factors})
    press(fields(composer)["depth"], "Fix")
    assert keys(composer) == {
        "factory_id": "score",
        "init_config": {"depth": 2},
        "factors": {"dimensions": {"tone": None}},
    }


def test_going_back_to_a_default_gives_the_same_variant(composer):
    before = list(composer.plan.variants["variant_id"])
    enter(composer, "tone", "curt")
    enter(composer, "tone", "plain")
    vary(composer, "depth")
    press(fields(composer)["depth"], "Fix")
    assert list(composer.plan.variants["variant_id"]) == before


def test_a_fault_shows_at_its_field_and_disables_run(lab):
    composer = Composer(lab, "depth")
    for label, typed, at, message in [
        ("depth", "1, two", "depth", "'two' should be"),
        ("depth", "2, 4", "Baseline depth", "which it does not have"),
        ("Repetitions", "0", "Repetitions", "greater than 0"),
        ("Repetitions", "9000", "Max runs", "more than the limit"),
        ("Sample", "some", "Sample", "not 'some'"),
        ("depth", '1, "', "depth", "quot"),
    ]:
        before = control(composer, label).value
        enter(composer, label, typed)
        assert message in words(fields(composer)[at])
        assert buttons(composer)["Run"].disabled, typed
        enter(composer, label, before)
        assert not having(composer, "wrong"), typed
        until(lambda: "Run 24 missing" in buttons(composer))


def test_a_misspelled_key_is_kept_until_it_is_emptied(lab):
    composer = Composer(lab, {"factory_id": "score", "limits": {"max_rns": 3}})
    assert "did you mean 'max_runs'" in words(fields(composer)["limits.max_rns"])
    enter(composer, "limits.max_rns", "")
    assert keys(composer) == {"factory_id": "score"}


def test_a_missing_argument_shows_at_its_own_field(composer):
    press(fields(composer)["Evaluators"], "judge")
    assert "needs the argument 'rubric'" in words(fields(composer)["judge rubric"])


def test_two_missing_arguments_show_at_a_field_each(lab):
    scenario(lab.root, "needy", "pass", parameters="first: int\nsecond: int")
    lines = fields(Composer(lab, {"factory_id": "needy"}))
    for name in ("first", "second"):
        assert words(lines[name]).count("needs the argument") == 1
        assert f"needs the argument '{name}'" in words(lines[name])


def test_what_cannot_be_controlled_is_disabled_with_the_reason(lab):
    composer = Composer(lab, {"agent": "terse"})
    for label, reason in {"served_by": "observed only", "effort": "does not let it be set"}.items():
        assert control(composer, label).disabled
        assert reason in control(composer, label).placeholder
        assert not buttons(fields(composer)[label])


def test_a_dimension_takes_over_the_parameter_that_it_sets(lab):
    composer = Composer(lab, {"agent": {"id": "terse", "config": {"model": "large"}}})
    vary(composer, "size")
    assert composer.plan.valid
    assert composer.plan.counts["variants"] == 3
    assert control(composer, "model").placeholder == "varied as size"


def test_agents_can_be_compared(lab):
    composer = Composer(lab, {"agent": "chat", "dataset": "capitals"})
    vary(composer, "Agent")
    press(fields(composer)["Agent"], "terse")
    enter(composer, "model", "small")
    variants = composer.plan.to_dict()["variants"]
    assert [(it["agent"], it["agent_parameters"]["model"]) for it in variants] == [
        ("chat", "small"),
        ("terse", "small"),
    ]
    press(fields(composer)["Agent"], "Fix")
    assert keys(composer)["agent"] == {"id": "chat", "config": {"model": "small"}}


def test_another_scenario_sheds_the_old_ones_keys_and_undo_brings_them_back(lab):
    composer = Composer(lab, "depth")
    enter(composer, "rate", "0.5")
    before = keys(composer)
    enter(composer, "Scenario", "untagged")
    assert composer.plan.valid
    assert not keys(composer).keys() & {"factors", "init_config"}
    press(composer, "Undo")
    assert keys(composer) == before
    assert control(composer, "depth").value == "1, 2"


def test_a_strategy_brings_and_takes_its_own_key(lab):
    composer = Composer(lab, "depth")
    enter(composer, "Strategy", "selected_factors")
    assert "selected" in words(fields(composer)["Strategy"])
    press(fields(composer)["Selected"], "tone")
    assert composer.plan.counts["variants"] == 2
    enter(composer, "Strategy", "pairwise")
    assert composer.plan.valid


def test_a_nested_component_has_fields_that_can_vary(ported):
    composer = Composer(ported, "negation")
    assert control(composer, "labeller").label == "keyword-labeller"
    assert control(composer, "negation").label == "on"
    vary(composer, "negation")
    assert composer.plan.valid
    assert list(composer.plan.variants["labeller.negation"]) == [False, True]


def test_a_nested_component_given_as_an_id_takes_arguments(ported):
    composer = Composer(ported, {"factory_id": "sentiment", "init_config": {"labeller": "keyword-labeller"}})
    enter(composer, "negation", "on")
    labeller = {"factory_id": "keyword-labeller", "init_config": {"negation": True}}
    assert keys(composer)["init_config"] == {"labeller": labeller}


def test_retyping_every_field_and_saving_changes_no_key(lab):
    write(lab.root, "blueprints/all.yaml", EVERY_KEY)
    plan, composer = lab.plan("all"), Composer(lab, "all")
    assert plan.valid, plan
    unfold(composer)
    for part in list(parts(composer)):
        if isinstance(part, w.Text | w.Textarea) and not part.disabled and (typed := part.value):
            part.value = typed + " "
            part.value = typed
    assert keys(composer) == plan.blueprint.to_dict()
    press(fields(composer)["Evaluators"], "includes")
    press(fields(composer)["Evaluators"], "includes")
    enter(composer, "Name", "copy")
    press(composer, "Save")
    assert lab.plan("copy").blueprint.to_dict() == plan.blueprint.to_dict()


def test_every_shipped_blueprint_opens_with_its_own_plan(tmp_path):
    new_project(tmp_path)
    lab = Project(tmp_path)
    for name in lab.blueprints:
        shown, plan = Composer(lab, name).plan, lab.plan(name)
        assert (shown.digest, shown.counts) == (plan.digest, plan.counts)


@pytest.mark.slow
def test_every_faulty_blueprint_opens_and_shows_its_findings(lab):
    opened = 0
    for case in yaml.safe_load((CASES / "plans.yaml").read_text(encoding="utf-8")):
        path = write(lab.root, "blueprints/case.yaml", case["blueprint"])
        codes = sorted(finding.code for finding in lab.plan(path).findings)
        try:
            composer = Composer(lab, path)
        except AdgtkError:  # it is no YAML
            assert codes == ["blueprint_invalid"]
            continue
        opened += 1
        assert sorted(finding.code for finding in composer.plan.findings) == codes, case
        assert all(code in words(composer) for code in codes)
        assert composer.plan.valid or having(composer, "wrong"), case
    assert opened > 20


def test_no_sequence_of_clicks_raises(lab):
    chance = random.Random(0)
    composer = Composer(lab, "depth")
    unfold(composer)
    for _ in range(200):
        part = chance.choice([it for line in having(composer, "field") for it in parts(line)][1:])
        if isinstance(part, w.Dropdown):
            part.index = chance.randrange(len(part.options))
        elif isinstance(part, w.Text | w.Textarea) and not part.disabled:
            part.value = chance.choice(["", "1", "2, 3", "[", "a: b", "null", "- {a: 1}", "é\n", "1e999"])
        elif isinstance(part, w.ToggleButton):
            part.value = not part.value
        elif isinstance(part, w.Button):
            part.click()
        assert not words(having(composer, "notice")[0])


def test_the_yaml_is_what_is_saved_and_can_be_edited(lab):
    composer = Composer(lab, "depth")
    source = yaml_box(composer)
    assert source.value == (lab.root / "blueprints/depth.yaml").read_text()
    source.value += "seed: [\n"
    assert "line " in words(composer)
    with pytest.raises(AdgtkError, match="the YAML cannot be read"):
        _ = composer.blueprint
    source.value = source.value.replace("seed: [", "seed: 5").replace("[1, 2]", "[1, 2, 3]")
    assert composer.plan.counts["variants"] == 6
    tab(composer, "Form")
    assert control(composer, "depth").value == "1, 2, 3"
    assert control(composer, "Seed").value == "5"


def test_it_asks_before_it_overwrites_what_it_has_not_seen(lab):
    path = lab.root / "blueprints/depth.yaml"
    original = path.read_text()
    composer = Composer(lab, {"factory_id": "score"}, name="depth")
    press(composer, "Save")
    assert "blueprints/depth.yaml exists." in words(composer)
    press(composer, "Keep the file")
    assert path.read_text() == original
    press(composer, "Save")
    press(composer, "Overwrite")
    enter(composer, "Repetitions", "8")
    press(composer, "Save")
    assert lab.plan("depth").counts["repetitions"] == 8
    path.write_text(original)
    press(composer, "Save")
    assert "blueprints/depth.yaml has changed on disk." in words(composer)
    assert path.read_text() == original


def test_a_folder_that_cannot_be_written_shows_in_the_widget(lab, composer, tmp_path):
    # Permissions do not stop root, but a link to a drive that is not mounted does.
    shutil.rmtree(lab.root / "blueprints")
    (lab.root / "blueprints").symlink_to(tmp_path / "unmounted" / "blueprints")
    enter(composer, "depth", "3")
    press(composer, "Save")
    assert "blueprints/draft.yaml cannot be written" in words(composer)
    assert "Saved as" not in words(composer)
    (tmp_path / "unmounted" / "blueprints").mkdir(parents=True)
    press(composer, "Save")
    assert "cannot be written" not in words(composer)
    assert lab.plan("draft").blueprint.init_config == {"depth": 3}


def test_a_bad_name_is_neither_saved_nor_run(lab, composer):
    for name in ("../outside", ""):
        enter(composer, "Name", name)
        press(composer, "Save")
        assert "cannot be a name" in words(having(composer, "notice")[0])
        assert buttons(composer)["Run"].disabled
    assert lab.blueprints == ["depth"]
    assert not (lab.root / "outside.yaml").exists()


def test_an_unforeseen_error_in_a_callback_shows_in_the_widget(lab, composer, monkeypatch):
    monkeypatch.setattr(lab, "plan", lambda *_, **__: 1 / 0)
    enter(composer, "depth", "3")
    assert "ZeroDivisionError: division by zero" in words(composer)


def test_refresh_finds_a_new_scenario_and_a_damaged_one_is_a_finding(lab, composer):
    scenario(lab.root, "fresh", "pass", parameters="width = 3  # How <wide>?")
    write(lab.root, "notebooks/scenarios/torn.ipynb", "{")
    press(composer, "Refresh")
    enter(composer, "Scenario", "fresh")
    assert "How <wide>?" in words(fields(composer)["width"])
    enter(composer, "Scenario", "torn")
    assert "is not a notebook" in words(having(composer, "plan")[0])


def test_replaced_fields_leave_no_widgets_behind(composer):
    def alive():
        return len(w.widgets.widget._instances)

    enter(composer, "Agent", "chat")
    enter(composer, "Agent", "(none)")
    settled = alive()
    enter(composer, "Agent", "chat")
    enter(composer, "Agent", "(none)")
    assert alive() == settled


def test_it_opens_in_an_empty_project_and_names_an_unknown_blueprint(empty, lab):
    assert "in datasets/" in words(fields(Composer(empty))["Dataset"])
    with pytest.raises(AdgtkError, match="did you mean 'depth'"):
        Composer(lab, "dept")
