"""A chat experiment from an empty composer, and the newer keys in the form."""

import pandas as pd
import pytest
from support import manifests, until, write
from widget_user import buttons, enter, fields, having, keys, options, press, unfold, vary, words, yaml_box

from adgtk_nb import Blueprint, Composer, PlanViewer


@pytest.fixture
def composer(empty, server):
    rows = "".join(f"Capital of <b>{n}</b>?,City {n},City {n},Town\n" for n in range(40))
    write(empty.root, "datasets/sheet.csv", "Question,Answer,A,B\n" + rows)
    composer = Composer(empty)
    for label, text in {"Server": server.url + " ", "model": "small", "Dataset": "sheet"}.items():
        enter(composer, label, text)
    enter(composer, "Input column", "Question")
    enter(composer, "Expected column", "Answer")
    return composer


def plan_of(composer):
    return words(having(composer, "plan")[0])


def test_an_empty_composer_has_one_address_in_view_and_needs_it(lab):
    composer = Composer(lab)
    wanted = {"Server", "Key variable", "model", "system", "prompt", "Dataset", "Evaluators"}
    assert wanted <= fields(composer).keys()
    enter(composer, "Dataset", "capitals")
    assert "not ready" in plan_of(composer)
    assert "no model server" in plan_of(composer)
    assert buttons(composer)["Run"].disabled
    unfold(composer)
    assert not {"base_url", "api_key_env"} & fields(composer).keys()
    enter(composer, "Server", "http://127.0.0.1:9/v1")
    assert plan_of(composer).startswith("draft valid")
    enter(composer, "Runtime", "hosted")
    assert keys(composer)["runtime"] == "hosted"


def test_a_sheets_headers_and_first_rows_are_offered(empty):
    write(empty.root, "datasets/sheet.csv", "Question,Answer\nWhy <i>?,Because\nWho?,Me\n")
    composer = Composer(empty)
    enter(composer, "Dataset", "sheet")
    assert "Question Answer Why <i>? Because Who? Me" in words(fields(composer)["Dataset"])
    assert options(composer, "Input column") == ["(none)", "Question", "Answer"]
    assert [words(line.children[0]) for line in having(composer, "wrong")] == ["Input column"]


def test_the_request_that_is_shown_is_sent_and_the_full_run_reuses_a_smoke_test(
    empty, composer, server, monkeypatch
):
    enter(composer, "Key variable", "MY_KEY")
    assert "not set in this kernel" in words(fields(composer)["Key variable"])
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    enter(composer, "system", "Be brief")
    enter(composer, "Sample", "4")
    shown = composer.plan.first_request
    assert f"First request system Be brief user {shown['messages'][1]['content']}" in plan_of(composer)
    press(composer, "Save")
    press(composer, "Try 3 tasks")
    until(lambda: "Run 1 missing" in buttons(composer))
    press(composer, "Run")
    until(lambda: "All done" in buttons(composer))
    assert len(server.calls) == 4
    assert shown in [request["body"] for request in server.calls]
    assert not any(b"very-secret" in it.read_bytes() for it in empty.root.rglob("*") if it.is_file())


def test_a_pasted_key_is_neither_saved_nor_run(empty, composer):
    for key in ("sk-abc123", "hf_aBcD3fGh1jKlMn0pQrStUvWxYz"):
        enter(composer, "Key variable", key)
        press(composer, "Save")
        assert "not its value" in words(fields(composer)["Key variable"])
        assert key not in words(composer)
        assert buttons(composer)["Run"].disabled
        assert not empty.blueprints


def test_values_may_be_typed_in_brackets(composer):
    vary(composer, "temperature", "[0, 0.7]")
    assert list(composer.plan.variants["agent.temperature"]) == [0, 0.7]


def test_a_bad_placeholder_shows_at_its_own_prompt(composer):
    vary(composer, "prompt")
    for text in ("Q: {inptu}", "A: {input}"):
        press(fields(composer)["prompt"], "Add a value")
        having(composer, "named")[-1].children[2].value = text
    assert ["inptu" in words(it) for it in having(composer, "named")] == [False, True, False]
    assert "inptu" not in words(fields(composer)["model"])


def test_the_newer_keys_need_no_yaml(composer):
    enter(composer, "Agent", "multiple-choice")
    for column in "AB":
        buttons(fields(composer)["Choices column"])[column].value = True
    press(fields(composer)["Evaluators"], "choice")
    vary(composer, "temperature", "0, 1")
    enter(composer, "Stop early", "difference")
    enter(composer, "Margin", "0.05")
    unfold(composer)
    for label, text in {"includes required": "off", "includes name": "loose", "Process": "shared"}.items():
        enter(composer, label, text)
    assert {"Reuse", "Expected pattern", "tools", "shots"} <= fields(composer).keys()
    assert composer.plan.valid, composer.plan
    assert keys(composer)["evaluators"] == [{"id": "includes", "name": "loose", "required": False}, "choice"]
    assert keys(composer)["stop_early"] == {"goal": "difference", "margin": 0.05}
    assert "A. City 0 B. Town" in plan_of(composer)
    enter(composer, "max_tokens", "100")
    enter(composer, "Prices", "small: {input: 1, output: 2}")
    until(lambda: "May stop early" in plan_of(composer) and "Rough cost" in plan_of(composer))
    enter(composer, "Stop early", "(never)")
    assert "stop_early" not in keys(composer)


def test_functions_and_a_dataframe_outlast_edits_and_are_not_saved(empty):
    def shout(task, marks: int = 1):
        return task.input.upper() + "!" * marks

    def is_loud(task, answer):
        return answer.isupper()

    frame = pd.DataFrame({"Word": ["a", "b"]})
    dataset = {"id": frame, "columns": {"input": "Word"}}
    blueprint = Blueprint(agent=shout, dataset=dataset, evaluators=[is_loud])
    assert "valid 2 tasks" in words(PlanViewer(empty, blueprint))
    composer = Composer(empty, blueprint)
    assert "Word a b" in words(fields(composer)["Dataset"])
    enter(composer, "Agent", "chat")
    enter(composer, "Agent", "shout")
    vary(composer, "marks", "1, 2")
    yaml_box(composer).value += "seed: 1\n"
    press(composer, "Save")
    assert "move `shout` to a module" in words(composer)
    assert not empty.blueprints
    press(composer, "Run")
    composer.execution.wait()
    assert sorted(it["output"] for it in manifests(empty.root)) == ["A!", "A!!", "B!", "B!!"]


def test_tools_from_a_cell_show_in_the_first_request(lab):
    def lookup(code: str) -> str:
        """The city that an airport serves."""
        return code

    composer = Composer(lab, {"agent": {"id": "chat", "config": {"tools": [lookup]}}, "dataset": "capitals"})
    assert buttons(fields(composer)["tools"])["lookup"].value
    assert "The city that an airport serves." in plan_of(composer)
    vary(composer, "tools")
    assert composer.plan.valid, composer.plan
    assert composer.plan.counts["variants"] == 2


def test_a_server_alone_is_not_enough_to_run(lab):
    composer = Composer(lab)
    enter(composer, "Server", "http://127.0.0.1:9/v1")
    assert "no question to ask" in plan_of(composer) and buttons(composer)["Run"].disabled


@pytest.mark.parametrize(
    ("host", "valid"), [("127.0.0.1:80a", False), ("[::1]:x", False), ("[::1]", True), ("[::1]:9", True)]
)
def test_a_port_is_a_number(lab, host, valid):
    keys = {"agent": "chat", "dataset": "capitals", "runtime": {"base_url": f"http://{host}/v1"}}
    assert lab.plan(keys).valid == valid
