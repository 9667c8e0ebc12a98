"""Clients of the openai and anthropic SDKs that were made in a cell."""

import io
import pickle

import anthropic
import openai
import pytest

from adgtk_nb import Blueprint
from adgtk_nb.components.fingerprints import Pickler

ADDRESS = "http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    "kind", [openai.OpenAI, openai.AsyncOpenAI, anthropic.Anthropic, anthropic.AsyncAnthropic]
)
def test_a_copy_has_the_address_key_and_settings(kind):
    client = kind(base_url=ADDRESS, api_key="k-1", timeout=7, max_retries=5, default_headers={"X-Team": "a"})
    file = io.BytesIO()
    Pickler(file).dump([client, client.models])
    copy, models = pickle.loads(file.getvalue())
    assert (copy.base_url, copy.api_key, copy.timeout, copy.max_retries) == (client.base_url, "k-1", 7, 5)
    assert copy.default_headers["X-Team"] == "a" and models._client is copy


def test_a_pin_follows_the_address_but_not_the_key(empty):
    class Bot:
        def __init__(self, key, address=ADDRESS):
            self.key = key
            self.chat = openai.OpenAI(base_url=address, api_key=key, default_headers={"api-key": key}).chat

        def solve(self, task): ...

    first, rotated, moved = (
        empty.plan(Blueprint(agent=bot)).pins for bot in (Bot("k-1"), Bot("k-2"), Bot("k-1", ADDRESS + "0"))
    )
    assert first == rotated != moved


def test_a_run_calls_the_model_through_the_cells_client(empty, server):
    client = openai.OpenAI(base_url=server.url, api_key="k-1")

    def ask(task):
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
        return "asked"

    assert empty.run(Blueprint(agent=ask)).output.tolist() == ["asked"]
    assert len(server.calls) == 1
