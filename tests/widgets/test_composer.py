"""The form, and the plan beside it."""

import random
import shutil

import ipywidgets as w
import pandas as pd
import pytest
from fake_server import FakeServer
from support import CASES, manifests, scenario, until, write
from widget_user import (
    buttons,
    control,
    enter,
    field,
    having,
    keys,
    lines,
    markup,
    options,
    parts,
    press,
    tab,
    vary,
    words,
    wrong,
    yaml_box,
)

from adgtk_nb import AdgtkError, Blueprint, Composer, Project
from adgtk_nb.cli.starter import copy_examples


@pytest.fixture
def chat(empty, server):
    """A chat experiment, as it is made in an empty composer."""
    rows = "".join(f"Capital of <b>{n}</b>?,{'ABCD'[n % 4]},w,x,y,z\n" for n in range(8))
    write(empty.root, "datasets/sheet.csv", "Question,Key,A,B,C,D\n" + rows)
    composer = Composer(empty)
    for label, text in {"Server": server.url + " ", "model": "small", "Dataset": "sheet"}.items():
        enter(composer, label, text)
    enter(composer, "Input column", "Question")
    enter(composer, "Expected column", "Key")
    return composer


def labels(composer):
    return [label for label, _ in lines(composer)]


def can_run(composer):
    return not buttons(composer).get("Run", w.Button()).disabled


def test_the_plan_follows_new_factors_and_typing_keeps_its_box(lab):
    composer = Composer(lab, {"factory_id": "score"})
    vary(composer, "depth")
    box = control(composer, "depth")
    for text in ("1,", "1, 2", "[1, 2, 3]"):
        box.value = text
    assert control(composer, "depth") is box
    vary(composer, "verbose")
    assert keys(composer)["factors"] == {"dimensions": {"depth": [1, 2, 3], "verbose": [False, True]}}
    assert "6 variants" in words(composer)
    press(composer, "Undo")
    press(composer, "Undo")
    assert control(composer, "depth").value == "1"


def test_an_empty_composer_asks_for_what_it_needs_at_each_field(empty):
    write(empty.root, "datasets/sheet.csv", "Question,Key,A,B\nWhy <i>?,A,x,y\nWho?,B,x,y\n")
    composer = Composer(empty)
    assert list(wrong(composer)) == ["Server", "Dataset"] and not can_run(composer)
    steps = [("Server", "http://127.0.0.1:9/v1"), ("Dataset", "sheet"), ("Input column", "Question")]
    for (label, text), next_ in zip(steps, ["Dataset", "Input column", "Expected column"], strict=True):
        enter(composer, label, text)
        assert list(wrong(composer)) == [next_]
    assert "Question Key A B Why <i>? A x y" in words(field(composer, "Dataset"))
    assert wrong(composer) == {"Expected column": "Choose where the dataset has the right answer."}
    enter(composer, "Expected column", "Key")
    assert can_run(composer)


def test_missing_choices_and_a_judges_missing_model_show_at_their_fields(chat):
    enter(chat, "Agent", "multiple-choice")
    for evaluator in ("includes", "choice", "judge"):
        press(field(chat, "Evaluators"), evaluator)
    assert list(wrong(chat)) == ["Choices column", "judge rubric", "judge model"]
    assert "dataset.columns" not in words(chat) and "`config`" not in words(chat)
    for name in "ABCD":
        press(field(chat, "Choices column"), name)
    enter(chat, "judge rubric", "It is right.")
    assert not can_run(chat)
    enter(chat, "judge model", "large")
    assert can_run(chat) and not wrong(chat)


def test_ticks_are_saved_in_the_order_that_is_shown(empty, chat):
    enter(chat, "Agent", "multiple-choice")
    for name in "DBCAAA":
        press(field(chat, "Choices column"), name)
    assert keys(chat)["dataset"]["columns"]["choices"] == list("ABCD")

    written = keys(chat)
    written["dataset"]["columns"]["choices"] = list("DCBA")
    reopened = Composer(empty, written)
    for name in "DD":
        press(field(reopened, "Choices column"), name)
    assert list(buttons(field(reopened, "Choices column")))[:4] == list("DCBA")
    assert keys(reopened) == written


def test_rules_never_change_by_themselves(lab):
    rules = {"baseline": {"agent.model": "gpt-4o"}, "exclude": [{"agent.model": "gpt-4o", "agent.top_p": 1}]}
    dimensions = {"agent.model": ["gpt-4o", "llama"], "agent.top_p": [0.5, 1]}
    start = {"agent": "chat", "runtime": "hosted", "dataset": "capitals"}
    composer = Composer(lab, start | {"factors": {"dimensions": dimensions, **rules}})
    enter(composer, "model", "gpt-4o-mini, llama")
    assert list(wrong(composer)) == ["Baseline agent.model", "factors.exclude"] and not can_run(composer)
    enter(composer, "model", "gpt-4o-mini, gpt-4o, llama")
    assert not wrong(composer) and rules.items() <= keys(composer)["factors"].items()

    press(field(composer, "model"), "Fix")
    assert control(composer, "model").value == "gpt-4o"
    assert list(wrong(composer)) == ["factors.exclude"]
    enter(composer, "factors.exclude", "")
    assert can_run(composer)


def test_the_form_and_the_plan_agree_on_added_prompts(chat):
    vary(chat, "prompt")
    press(chat, "Add a value")
    press(chat, "Add a value")
    assert len(keys(chat)["factors"]["dimensions"]["agent.prompt"]) == labels(chat).count("text") == 3
    assert "repeats" in wrong(chat)["prompt"] and not can_run(chat)
    enter(chat, "text", "Q: {input}", 1)
    enter(chat, "text", "{inptu} #1", 2)
    assert having(chat, "wrong") == [field(chat, "text", 2)]
    enter(chat, "text", "{input} #1", 2)
    assert chat.plan.counts["variants"] == 3

    box = control(chat, "text", 1)
    enter(chat, "name", "first", 1)
    assert "a name of its own" in wrong(chat)["name"] and not can_run(chat)
    enter(chat, "name", "asked", 1)
    assert control(chat, "text", 1) is box
    press(field(chat, "name"), "Remove")
    prompts = {"asked": "Q: {input}", "value3": "{input} #1"}
    assert keys(chat)["factors"]["dimensions"] == {"agent.prompt": prompts}
    assert [control(chat, "text", nth).value for nth in (0, 1)] == list(prompts.values())


def test_each_model_can_have_its_own_server_key_and_api(chat, server, monkeypatch):
    monkeypatch.setenv("SECOND_KEY", "the-second-servers-key")
    before, second = keys(chat), FakeServer()
    for bad in (f"{server.url}, {second.url}", f"{server.url},{second.url}", "localhost"):
        enter(chat, "Server", bad)
        assert list(wrong(chat)) == ["Server"] and not can_run(chat)
    enter(chat, "Server", server.url)
    vary(chat, "Server")
    press(chat, "Add a value")
    enter(chat, "Server", "localhost", 1)
    assert having(chat, "wrong") == [field(chat, "Server", 1)]
    for label, text in {"model": "large", "Server": second.url, "Key variable": "SECOND_KEY"}.items():
        enter(chat, label, text, 1)
    assert options(chat, "API") == ["(chat)", "chat", "responses", "messages"]
    press(chat, "Try 3 tasks")
    chat.execution.wait()
    second.close()
    assert [call["body"]["model"] for call in server.calls + second.calls] == ["small"] * 3 + ["large"] * 3
    assert second.calls[0]["headers"]["Authorization"] == "Bearer the-second-servers-key"
    assert "second" not in str(server.calls[0]["headers"])
    press(field(chat, "Agent"), "Fix")
    assert keys(chat) == before


def test_the_request_that_is_shown_is_sent_and_the_full_run_reuses_a_smoke_test(empty, chat, server):
    enter(chat, "system", "Be brief #1 <b>")
    assert "Be brief #1 <b>" in words(having(chat, "plan")[0]) and "<b>0" not in markup(
        field(chat, "Dataset")
    )
    press(chat, "Try 3 tasks")
    until(lambda: buttons(chat).get("Run 5 missing")).click()
    until(lambda: "All done" in buttons(chat))
    assert len(manifests(empty.root)) == len(server.calls) == 8
    assert chat.plan.first_request in [call["body"] for call in server.calls]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_first_request_shows_in_each_api(chat, api):
    enter(chat, "API", api)
    enter(chat, "system", "Be brief.")
    assert "First request system Be brief. user Capital of" in words(chat)


def test_a_pasted_key_is_neither_saved_nor_run(empty, chat):
    enter(chat, "Key variable", "sk-proj-abcdefghijklmnopqrstuvwxyz0123")
    press(chat, "Save")
    assert list(wrong(chat)) == ["Key variable"] and not can_run(chat)
    assert not empty.blueprints and "abcdefgh" not in words(chat)


def test_text_that_gives_no_value_blocks_running_until_it_is_undone(lab):
    composer = Composer(lab, "depth")
    before = keys(composer)
    enter(composer, "depth", '1, "2')
    assert list(wrong(composer)) == ["depth"] and "not ready" in words(composer)
    with pytest.raises(AdgtkError, match="depth"):
        keys(composer)
    press(composer, "Undo")
    assert control(composer, "depth").value == "1, 2"

    typed = yaml_box(composer).value = yaml_box(composer).value + "seed: [\n"
    tab(composer, "Form")
    assert "YAML, line" in words(composer) and not can_run(composer)
    assert yaml_box(composer).value == typed
    press(composer, "Undo")
    assert keys(composer) == before


def test_a_text_factor_keeps_its_values_as_typed(chat):
    vary(chat, "model", '1.10, "a, b", on')
    assert keys(chat)["factors"]["dimensions"] == {"agent.model": ["1.10", "a, b", "on"]}


def test_varying_and_fixing_keeps_the_variant(chat):
    variants = list(chat.plan.variants["variant_id"])
    for label in ("system", "prompt", "model"):
        vary(chat, label)
        assert list(chat.plan.variants["variant_id"]) == variants
        press(field(chat, label), "Fix")
        assert list(chat.plan.variants["variant_id"]) == variants


def test_keys_with_no_field_of_their_own_stay_and_can_be_emptied(lab):
    composer = Composer(lab, {"factory_id": "score", "init_config": {"dept": 2}, "seed": 4})
    assert control(composer, "seed").value == "4" and list(wrong(composer)) == ["init_config.dept"]
    enter(composer, "init_config.dept", "")
    assert keys(composer) == {"factory_id": "score", "seed": 4}


def test_all_fields_has_rarer_parameters_and_says_what_cannot_be_controlled(lab):
    composer = Composer(lab, {"agent": "chat"})
    assert "max_tokens" not in labels(composer)
    tab(composer, "All fields")
    enter(composer, "max_tokens", "9")
    tab(composer, "Form")
    assert control(composer, "max_tokens").value == "9"
    assert control(composer, "served_by").disabled and not buttons(field(composer, "served_by"))
    vary(composer, "size")
    assert keys(composer)["factors"] == {"dimensions": {"size": ["small", "medium", "large"]}}
    press(field(composer, "size"), "Fix")
    assert keys(composer) == {"agent": {"id": "chat", "config": {"max_tokens": 9}}}


def test_functions_and_a_dataframe_outlast_edits_and_are_not_saved(empty):
    def answer(task, loud: bool = False):
        return task.input

    composer = Composer(empty, Blueprint(agent=answer, dataset=pd.DataFrame({"input": ["a", "b"]})))
    vary(composer, "loud")
    yaml_box(composer).value += "repetitions: 2\n"
    assert composer.plan.valid and composer.plan.counts["runs"] == 8
    press(composer, "Save")
    assert "cannot hold Python objects" in words(composer) and not empty.blueprints


def test_every_shipped_and_ported_blueprint_opens_with_its_own_plan(tmp_path):
    copy_examples(tmp_path / "new")
    ported = shutil.copytree(CASES / "adgtk-project", tmp_path / "ported")
    for lab in (Project(tmp_path / "new"), Project(ported)):
        for name in lab.blueprints:
            composer = Composer(lab, name)
            assert composer.plan.digest == lab.plan(name).digest
            assert not (composer.plan.valid and wrong(composer)), name


def test_no_sequence_of_clicks_raises(lab):
    chance, composer = random.Random(0), Composer(lab)
    tab(composer, "All fields")
    for _ in range(60):
        inputs = w.Button | w.ToggleButton | w.Dropdown | w.Text | w.Textarea
        form = having(composer, "form")[0]
        part = chance.choice([part for part in parts(form) if isinstance(part, inputs) and not part.disabled])
        if isinstance(part, w.Button):
            part.click()
        elif isinstance(part, w.Dropdown):
            part.index = chance.randrange(len(part.options))
        elif isinstance(part, w.ToggleButton):
            part.value = not part.value
        else:
            part.value = chance.choice(["", "1", "a, b", "{a: 1}", "[1", "{a: {b: 1}}"])
        assert "Traceback" not in words(composer)


def test_an_unforeseen_error_in_a_callback_shows_in_the_widget(lab, monkeypatch):
    composer = Composer(lab, "depth")
    monkeypatch.setattr(lab, "plan", lambda *_, **__: 1 / 0)
    enter(composer, "Repetitions", "3")
    assert "ZeroDivisionError" in words(composer)


def test_refresh_finds_a_new_scenario(lab):
    composer = Composer(lab)
    scenario(lab.root, "fresh", "pass")
    press(composer, "Refresh")
    assert "fresh" in options(composer, "Scenario")


def test_replaced_fields_leave_no_widgets_behind(lab):
    composer, counts = Composer(lab, "depth"), []
    for _ in range(3):
        press(field(composer, "verbose"), "Vary")
        press(composer, "Undo")
        counts.append(len(w.widgets.widget._instances))
    assert counts[1] == counts[2]
