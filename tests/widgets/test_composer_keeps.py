"""What the user typed, in the form or in the file, is never dropped without a question."""

import random
from copy import deepcopy

import pytest
from support import write
from widget_user import control, enter, fields, having, keys, press, tab, vary, words, yaml_box

from adgtk_nb import Composer, PlanViewer

COMMENTED = """\
# yaml-language-server: $schema=../schemas/blueprint.json
timeout_seconds: 60   # generous
repetitions: 2  # two is enough

# Who answers
agent:
  id: chat
  config:
    model: "small"  # the cheap one
    system: |
      Be brief.
      # not a comment
    # temperature: 1
runtime: {base_url: 'http://127.0.0.1:9/v1'}
dataset: capitals  # é 😀
factors:
  dimensions:
    agent.temperature: [0, 0.70]  # cold, warm
    agent.prompt:
      # the usual one
      plain: "{input}"
      asked: "Q: {input}"  # mine
  baseline: {agent.prompt: plain}
evaluators:
  - includes  # lenient
  - id: regex
    config: {pattern: a}
# the end
"""


@pytest.fixture
def file(lab):
    return write(lab.root, "blueprints/mine.yaml", COMMENTED)


def rename(composer, index, name):
    having(composer, "named")[index].children[0].value = name


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        (lambda it: None, {}),
        (lambda it: [enter(it, "Repetitions", text) for text in ("", "3")], {"2  # two": "3  # two"}),
        (lambda it: enter(it, "Repetitions", ""), {"repetitions: 2  # two is enough\n": ""}),
        (lambda it: enter(it, "model", "large"), {'"small"': "large"}),
        (
            lambda it: enter(it, "system", "Be terse."),
            {"|\n      Be brief.\n      # not a comment": "Be terse."},
        ),
        (lambda it: enter(it, "temperature", "0, 0.7, 1"), {"0.70]": "0.70, 1]"}),
        (lambda it: enter(it, "Key variable", "MY_KEY"), {"/v1'}": "/v1', api_key_env: MY_KEY}"}),
        (lambda it: enter(it, "Sample", "2"), {" capitals  # é 😀": "  # é 😀\n  id: capitals\n  sample: 2"}),
        (lambda it: enter(it, "Question", "Why?"), {"# the end": "description: Why?\n# the end"}),
        (lambda it: press(fields(it)["Evaluators"], "numeric"), {"# the end": "  - numeric\n# the end"}),
        (lambda it: press(fields(it)["Evaluators"], "includes"), {"  - includes  # lenient\n": ""}),
        (lambda it: rename(it, 0, "bare"), {'plain: "{input}"': "bare: '{input}'", ": plain}": ": bare}"}),
    ],
)
def test_saving_changes_only_what_was_edited(lab, file, edit, changes):
    composer = Composer(lab, "mine")
    edit(composer)
    press(composer, "Save")
    expected = COMMENTED
    for old, new in changes.items():
        expected = expected.replace(old, new)
    for comment in ("# two is enough", "# lenient"):
        if comment not in expected:
            assert f"drops 1 comment: '{comment}'" in words(composer)
            assert file.read_text(encoding="utf-8") == COMMENTED
            press(composer, "Overwrite")
    assert "Saved as" in words(composer)
    assert file.read_text(encoding="utf-8") == expected


def test_a_file_from_windows_keeps_its_mark_and_line_ends(lab, file):
    file.write_bytes(content := COMMENTED.replace("\n", "\r\n").encode("utf-8-sig"))
    composer = Composer(lab, "mine")
    enter(composer, "Timeout (s)", "90")
    press(composer, "Save")
    assert file.read_bytes() == content.replace(b"60", b"90")


def test_any_edits_are_saved_as_they_are_shown(lab, file):
    chance = random.Random(0)
    composer = Composer(lab, "mine")
    for _ in range(40):
        label = chance.choice(["system", "model", "Question", "regex pattern", "prompt", "temperature"])
        if label in ("prompt", "temperature"):
            fields(composer)[label].children[2].click()
        else:
            enter(
                composer,
                label,
                chance.choice(["a: b", "# x", " a\n\n  b\n\n", "[1", "1.10", "-", "on", "😀'\""]),
            )
        press(composer, "Save")
        if "This edit drops" in words(composer):
            press(composer, "Overwrite")
        assert lab.plan("mine").blueprint == composer.blueprint
        assert all(it in file.read_text(encoding="utf-8") for it in ("$schema", "# Who answers", "# lenient"))


def test_an_edit_that_an_alias_would_follow_is_saved_only_after_a_question(lab):
    text = "# mine\nfactory_id: score\nrepetitions: &n 2\nseed: *n\nretries: 1\n"
    file = write(lab.root, "blueprints/alias.yaml", text)
    composer = Composer(lab, "alias")
    enter(composer, "Retries", "5")
    press(composer, "Save")
    assert file.read_text() == text.replace("1", "5")
    enter(composer, "Repetitions", "3")
    press(composer, "Save")
    assert "without its comments and anchors" in words(composer)
    press(composer, "Overwrite")
    assert file.read_text() == "factory_id: score\nrepetitions: 3\nseed: 2\nretries: 5\n"
    press(composer, "Save")
    assert "without its comments" not in words(composer)


def test_a_comment_typed_under_yaml_outlasts_the_form(lab):
    composer = Composer(lab, {"factory_id": "score"})
    yaml_box(composer).value += "seed: 4  # lucky\n"
    tab(composer, "Form")
    enter(composer, "Seed", "7")
    press(composer, "Save")
    assert (lab.root / "blueprints/draft.yaml").read_text() == "factory_id: score\nseed: 7  # lucky\n"


def test_a_mistake_outlasts_a_switch_between_form_and_yaml(lab):
    composer = Composer(lab, "depth")
    before = keys(composer)
    enter(composer, "depth", '1, "2')
    source = yaml_box(composer)
    tab(composer, "Form")
    assert control(composer, "depth").value == '1, "2'
    assert "not ready" in words(having(composer, "plan")[0])
    assert "valid" not in words(having(composer, "plan")[0])
    press(composer, "Undo")
    assert control(composer, "depth").value == "1, 2"

    typed = yaml_box(composer).value = source.value + "seed: [\n"
    tab(composer, "Form")
    assert "Fix it, or press Undo" in words(composer)
    assert yaml_box(composer).value == typed
    press(composer, "Undo")
    assert keys(composer) == before
    assert "seed" not in source.value


def test_varying_and_fixing_an_empty_text_changes_nothing(lab):
    composer = Composer(lab, {"agent": "chat", "dataset": "capitals"})
    before, variants = keys(composer), list(composer.plan.variants["variant_id"])
    vary(composer, "system")
    assert list(composer.plan.variants["variant_id"]) == variants
    press(fields(composer)["system"], "Fix")
    assert keys(composer) == before


@pytest.mark.parametrize("config", [{}, {"system": ""}, {"system": None}])
def test_a_hash_sign_in_a_prompt_is_sent(lab, config):
    composer = Composer(lab, {"agent": {"id": "chat", "config": config}, "dataset": "capitals"})
    enter(composer, "system", "Be brief #1 priority")
    assert composer.plan.first_request["messages"][0]["content"] == "Be brief #1 priority"


def test_a_choice_that_is_taken_back_has_its_keys_again(lab):
    write(lab.root, "datasets/second.csv", "input\nWhy?\n")
    dataset = {"id": "capitals", "sample": 2, "columns": {"input": "expected"}, "categories": ["europe"]}
    factors = {"strategy": "custom_matrix", "dimensions": {"depth": [1, 2]}, "combinations": [{"depth": 2}]}
    start = {"factory_id": "score", "dataset": dataset, "factors": factors}
    composer = Composer(lab, deepcopy(start))
    choices = [
        ("Dataset", "second"),
        ("Dataset", "(none)"),
        ("Strategy", "pairwise"),
        ("Scenario", "untagged"),
    ]
    for repetitions, (label, other) in enumerate(choices, 2):
        first = control(composer, label).label
        enter(composer, label, other)
        assert composer.plan.valid or label == "Scenario"
        enter(composer, "Repetitions", str(repetitions))
        enter(composer, label, first)
        assert keys(composer) == start | {"repetitions": repetitions}, other


def test_a_factor_that_varies_again_has_its_values_again(lab, file):
    composer = Composer(lab, "mine")
    before = keys(composer)
    press(fields(composer)["prompt"], "Fix")
    vary(composer, "prompt")
    assert keys(composer) == before


def test_the_baseline_and_the_rules_follow_a_retyped_value(lab):
    factors = {"dimensions": {"depth": [1, 2, 3]}, "baseline": {"depth": 2}, "exclude": [{"depth": 3}]}
    composer = Composer(lab, {"factory_id": "score", "factors": factors})
    for typed in ("1, 20, 3", "1, 20, 30", "20, 20, 30", "200, 20, 30"):
        enter(composer, "depth", typed)
    assert keys(composer)["factors"] == {
        "dimensions": {"depth": [200, 20, 30]},
        "baseline": {"depth": 20},
        "exclude": [{"depth": 30}],
    }


def test_refresh_loads_a_changed_file_and_asks_if_there_are_edits(lab, file):
    composer, viewer = Composer(lab, "mine"), PlanViewer(lab, lab.plan("mine"))
    file.write_text(COMMENTED.replace("repetitions: 2", "repetitions: 5"), encoding="utf-8")
    for widget in (composer, viewer):
        press(widget, "Refresh")
        assert widget.plan.counts["repetitions"] == 5
    enter(composer, "Repetitions", "6")
    file.write_text(COMMENTED, encoding="utf-8")
    press(composer, "Refresh")
    press(composer, "Keep my edits")
    assert control(composer, "Repetitions").value == "6"
    press(composer, "Refresh")
    press(composer, "Load the file")
    assert control(composer, "Repetitions").value == "2"
    press(composer, "Undo")
    assert control(composer, "Repetitions").value == "6"


def test_running_the_cell_again_offers_the_unsaved_edits(lab):
    first = Composer(lab)
    enter(first, "system", "A long prompt")
    enter(first, "Name", "mine")
    second = Composer(lab)
    enter(second, "model", "typed before the offer was read")
    press(second, "Restore them")
    assert (keys(second), second.plan.name) == (keys(first), "mine")
    press(second, "Save")
    assert "unsaved" not in words(Composer(lab))
