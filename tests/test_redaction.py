"""Secrets that no blueprint declares."""

import pandas as pd
import pytest

from adgtk_nb.redaction import redact

KEY = "Zq81mPx04TbLw7Yc"


@pytest.mark.parametrize(
    "text",
    [
        "https://host/v1?version=2&api-key={}&more=1",
        "postgres://me:{}@host/db",
        'OpenAI(api_key="{}")',
        "os.environ['MY_TOKEN'] = '{}'",
        "{{'x-api-key': '{}'}}",
        "Authorization: Bearer {}",
        "--password={}",
    ],
)
def test_a_typed_key_is_known_by_its_looks(text):
    assert redact(text.format(KEY), {}) == text.format("[secret]")


def test_so_is_a_providers_key_and_a_setting():
    data = {"arguments": [f"sk-proj-{KEY}"], "env": {"MY_TOKEN": KEY}, "key": KEY}
    assert redact(data, {}) == {"arguments": ["[secret]"], "env": {"MY_TOKEN": "[secret]"}, "key": "[secret]"}


@pytest.mark.parametrize(
    "data",
    [
        'sorted(rows, key=publication_year_2024); api_key=os.environ["MY_KEY"]; task-0123456789abc',
        "http://127.0.0.1:8000/v1?page=2 and me@example.org",
        {"api_key_env": "OPENAI_API_KEY", "answer_key": "second_reading_2", "my.key": "sha256:" + "a1" * 32},
    ],
)
def test_names_and_digests_are_left_alone(data):
    assert redact(data, {}) == data


def test_no_file_holds_an_undeclared_secret(empty, server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", f"in a variable {KEY}")

    def careless(task):
        import os

        raise ValueError(os.environ["HF_TOKEN"] + str(len("sk-Zq81mPx04TbLw7Yc")))

    chat = {"id": "chat", "config": {"model": "m", "base_url": f"{server.url}?api-key={KEY}"}}
    runs = empty.run({"factors": {"dimensions": {"agent": [careless, chat]}}}, name="e")
    empty.report("e")
    assert sorted(runs.outcome) == ["completed", "scenario_error"]
    files = [path for path in empty.root.rglob("*") if path.is_file()]
    assert [path.name for path in files if KEY.encode() in path.read_bytes()] == []


def test_a_made_up_key_in_an_answer_is_stored_and_reused_as_it_came(empty, server):
    answer = f'connect("postgres://me:password@host", api_key="sk-{KEY}")'
    server.reply = lambda body: answer
    blueprint = {
        "agent": {"id": "chat", "config": {"model": "m"}},
        "runtime": {"base_url": server.url},
        "dataset": pd.DataFrame({"input": ["How do I connect?"], "expected": [answer]}),
        "evaluators": ["exact_match"],
    }
    for runs in (empty.run(blueprint, name="a"), empty.run(blueprint | {"reuse": ["a"]}, name="b")):
        assert (runs.output.tolist(), runs.passed.tolist()) == ([answer], [1])
    assert len(server.calls) == 1
