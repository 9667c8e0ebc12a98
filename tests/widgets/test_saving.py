"""What the user typed, in the form or in the file, is never dropped without a question."""

import random

import pytest
from support import write
from widget_user import buttons, control, enter, field, keys, press, tab, words, yaml_box

from adgtk_nb import Composer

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
runtime: {base_url: 'http://127.0.0.1:9/v1'}
dataset: capitals  # é 😀
factors:
  dimensions:
    agent.temperature: [0, 0.70]  # cold, warm
    agent.prompt:
      # the usual one
      plain: |  # a comment
        {input}
      asked: "Q: {input}"  # mine
  baseline: {agent.prompt: plain}
evaluators:
  - includes  # lenient
  - id: regex
    config: {pattern: a}
"""


@pytest.fixture
def file(lab):
    return write(lab.root, "blueprints/mine.yaml", COMMENTED)


@pytest.mark.parametrize(
    ("label", "text", "old", "new"),
    [
        ("Repetitions", "2", "", ""),
        ("Repetitions", "3", "2  # two", "3  # two"),
        ("model", "large", "small", "large"),
        ("text", "Say:\n{input}\n", "comment\n        {input}", "comment\n        Say:\n        {input}"),
        ("text", "{input}!", "|  # a comment\n        {input}", "|-  # a comment\n        {input}!"),
        ("system", "Be terse.\n", "brief.\n      # not a comment", "terse."),
        ("temperature", "0, 0.7, 1", "0.70]  #", "0.70, 1] #"),
        ("Key variable", "MY_KEY", "/v1'}", "/v1', api_key_env: MY_KEY}"),
        ("Sample", "2", "capitals  # é 😀", "          # é 😀\n  id: capitals\n  sample: 2"),
    ],
)
def test_saving_changes_only_what_was_edited(lab, file, label, text, old, new):
    composer = Composer(lab, "mine")
    enter(composer, label, text)
    press(composer, "Save")
    assert "Saved as" in words(composer)
    assert file.read_text(encoding="utf-8") == COMMENTED.replace(old, new)


def test_it_asks_before_a_comment_is_lost(lab, file):
    composer = Composer(lab, "mine")
    press(field(composer, "Evaluators"), "includes")
    press(composer, "Save")
    assert "would lose '# lenient'" in words(composer) and file.read_text(encoding="utf-8") == COMMENTED
    press(composer, "Overwrite")
    assert file.read_text(encoding="utf-8") == COMMENTED.replace("  - includes  # lenient\n", "")


def test_a_file_from_windows_keeps_its_line_ends(lab, file):
    content = COMMENTED.replace("\n", "\r\n")
    file.write_bytes(content.encode("utf-8-sig"))
    composer = Composer(lab, "mine")
    enter(composer, "Timeout (s)", "90")
    press(composer, "Save")
    assert file.read_bytes().decode("utf-8-sig") == content.replace("60", "90")


def test_any_edits_are_saved_as_they_are_shown(lab, file):
    chance, composer = random.Random(0), Composer(lab, "mine")
    texts = ["a: b", "# x", " a\n\n  b\n\n", "[1", "1.10", "-", "on", "😀'\"", "007", "null"]
    for _ in range(20):
        label = chance.choice(["system", "model", "Question", "regex pattern", "text", "name"])
        enter(composer, label, chance.choice(texts))
        press(composer, "Save")
        if "Overwrite" in buttons(composer):
            press(composer, "Overwrite")
        saved = lab.plan("mine").blueprint
        assert saved == composer.blueprint and str(saved.factors) == str(composer.blueprint.factors)
        assert all(text in file.read_text(encoding="utf-8") for text in ("$schema", "# Who", "# lenient"))


def test_what_is_not_edited_keeps_its_spelling(lab):
    text = (
        "agent:\n  id: reference  # long\nruntime:\ndataset: capitals\nevaluators: includes\nsecrets: HOME\n"
    )
    file = write(lab.root, "blueprints/mine.yaml", text)
    composer = Composer(lab, "mine")
    enter(composer, "Repetitions", "2")
    enter(composer, "Agent", "terse")
    press(field(composer, "Evaluators"), "numeric")
    press(composer, "Save")
    edited = text.replace("reference", "terse    ").replace("includes", "[includes, numeric]")
    assert file.read_text() == edited + "repetitions: 2\n"


def test_an_id_keeps_its_comment_when_its_last_argument_goes(lab):
    text = "agent:\n  id: chat  # the plain one\n"
    file = write(lab.root, "blueprints/mine.yaml", text + "  config: {model: small}\n")
    composer = Composer(lab, "mine")
    enter(composer, "model", "")
    press(composer, "Save")
    assert file.read_text() == text


def test_an_edit_does_not_reach_an_alias(lab):
    text = "factory_id: score\ninit_config: &same {depth: 2}\nfactors: {baseline: *same}  # mine\n"
    write(lab.root, "blueprints/alias.yaml", text)
    composer = Composer(lab, "alias")
    enter(composer, "depth", "3")
    press(composer, "Save")
    press(composer, "Overwrite")
    assert lab.plan("alias").blueprint.factors.baseline == {"depth": 2}


def test_a_comment_typed_under_yaml_outlasts_the_form(lab):
    composer = Composer(lab, {"factory_id": "score"})
    yaml_box(composer).value += "seed: 4  # lucky\n"
    tab(composer, "Form")
    enter(composer, "seed", "7")
    press(composer, "Save")
    assert (lab.root / "blueprints/draft.yaml").read_text() == "factory_id: score\nseed: 7  # lucky\n"


def test_it_asks_before_it_overwrites_what_it_has_not_seen(lab, file):
    composer = Composer(lab, "depth")
    enter(composer, "Name", "mine")
    press(composer, "Save")
    assert "blueprints/mine exists" in words(composer)
    press(composer, "No")
    enter(composer, "Name", "../mine")
    press(composer, "Save")
    assert buttons(composer)["Run"].disabled and file.read_text(encoding="utf-8") == COMMENTED


def test_refresh_loads_a_changed_file_unless_there_are_edits(lab, file):
    composer = Composer(lab, "mine")
    file.write_text(COMMENTED.replace("repetitions: 2", "repetitions: 5"), encoding="utf-8")
    press(composer, "Refresh")
    assert composer.plan.counts["repetitions"] == 5
    enter(composer, "Repetitions", "6")
    file.write_text(COMMENTED, encoding="utf-8")
    press(composer, "Refresh")
    press(composer, "Save")
    assert control(composer, "Repetitions").value == "6" and "has changed on disk" in words(composer)


def test_running_the_cell_again_offers_the_unsaved_edits(lab):
    first = Composer(lab)
    enter(first, "system", "A long prompt")
    enter(first, "Name", "mine")
    second = Composer(lab)
    press(second, "Restore them")
    assert (keys(second), second.plan.name) == (keys(first), "mine")
    press(second, "Save")
    assert "unsaved" not in words(Composer(lab))
