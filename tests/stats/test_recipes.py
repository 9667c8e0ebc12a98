"""The manual's recipes for other tools' results.

The Inspect table is what `samples_df` of Inspect AI 0.3.299 gave for two mock models. The lm-eval files
have the names and keys that the source of version 0.4.13 writes.
"""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
from pytest import approx

from adgtk_nb import leaderboard

ROOT = Path(__file__).parents[2]
INSPECT = ROOT / "tests/cases/inspect-samples.json"


def follow(tool):
    page = (ROOT / "docs/comparing.md").read_text("utf-8")
    names = {"pd": pd, "leaderboard": leaderboard}
    exec(re.search(rf"it needs {tool}.*?```python\n(.*?)```", page, re.S)[1], names)
    return names["board"]


def test_inspects_samples_give_a_leaderboard(monkeypatch):
    samples = pd.read_json(INSPECT, dtype={"id": "string[pyarrow]"}, dtype_backend="pyarrow")
    analysis = SimpleNamespace(
        EvalModel=[], EvalTask=[], SampleSummary=[], samples_df=lambda *_, **__: samples
    )
    monkeypatch.setitem(sys.modules, "inspect_ai.analysis", analysis)
    board = follow("Inspect")
    # The larger model's server failed on the fifth of the six tasks, in both epochs.
    assert board.data.loc["mockllm/large"].tolist() == approx([0.8, 1, 0.9])
    assert board.data.loc["mockllm/small"].tolist() == approx([1 / 3, 1 / 2, 5 / 12])
    assert board.cells.loc["mockllm/small"].n_tasks.tolist() == [6, 4, 10]


def write_samples(folder, task, scores):
    """`scores` has each document's metrics under each filter."""
    rows = [
        {"doc_id": number, "doc": {"question": "?"}, "target": "1", "filtered_resps": ["1"]}
        | {"filter": name, "metrics": list(metrics), "doc_hash": "ab12", **metrics}
        for name, documents in scores.items()
        for number, metrics in enumerate(documents)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"samples_{task}_2026-03-02T10-15-30.123456.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_lm_evals_samples_give_a_leaderboard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for model, right in (("org__small", 1), ("org__large", 3)):
        scores = [float(number < right) for number in range(4)]
        matches = {
            "strict-match": [{"exact_match": one} for one in scores],
            "flexible": [{"exact_match": 1.0}] * 4,
        }
        write_samples(tmp_path / "out" / model, "gsm8k", matches)
        write_samples(
            tmp_path / "out" / model,
            "arc_easy",
            {"none": [{"acc": 1 - one, "acc_norm": 0} for one in scores]},
        )
    board = follow("lm-eval")
    assert board.data.loc["org__large"].to_dict() == {"arc_easy": 0.25, "gsm8k": 0.75, "average": 0.5}
    assert board.cells.loc["org__small"].n_tasks.tolist() == [4, 4, 8]
