"""The `chat` agent against a server that is not ours, from the descriptor in docs/providers.md."""

import re
from pathlib import Path

import pytest
from support import write

pytestmark = pytest.mark.model

GUIDE = Path(__file__).parents[2] / "docs" / "providers.md"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_chat_gets_an_answer_and_its_tokens_from_transformers_serve(empty, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_UPDATE_CHECK", "1")
    descriptor = re.search(r"# registry/transformers-serve.yaml\n(.*?)```", GUIDE.read_text("utf-8"), re.S)[1]
    write(empty.root, "registry/server.yaml", descriptor)
    write(empty.root, "datasets/capitals.csv", "input,expected\nWhat is the capital of France?,Paris\n")
    runs = empty.run(
        {
            "agent": {"id": "chat", "config": {"model": MODEL, "system": "Be brief.", "temperature": 0}},
            "runtime": "transformers-serve",
            "dataset": "capitals",
            "factors": {"dimensions": {"agent.max_tokens": [2, 16]}},
            "evaluators": ["includes"],
            "timeout_seconds": 900,
        }
    )
    short, whole = runs.sort_values("factor_agent.max_tokens").to_dict("records")
    assert (short["verdict"], whole["verdict"]) == ("fail", "pass"), runs["verdict_note"].tolist()
    assert short["metric_output_tokens"] == 2 and whole["metric_input_tokens"] > 10
    assert whole["observed_model"].startswith(MODEL)
