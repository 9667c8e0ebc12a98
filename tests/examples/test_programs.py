"""Real programs as agents, through the gateway, in a sandbox with no network."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from fake_server import completion
from support import write

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.model


def test_the_shipped_program_gives_a_verified_finding_with_its_tokens(project):
    runs = project.run("program-knowledge", sample=7, workers=2)
    assert runs["verification"].tolist() == ["verified"] * 14
    off, on = runs.groupby("factor_knowledge")["metric_input_tokens"].mean()
    assert 0 < off < on
    assert "points higher for knowledge=on" in project.study_of("program-knowledge").finding


def test_mini_swe_agent_fixes_a_bug_as_the_manual_says(project, server, monkeypatch, tmp_path):
    home = tmp_path / "mini"
    subprocess.run([ROOT / ".ci/install-mini-swe-agent", home], check=True)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home / 'bin'}")
    manual = (ROOT / "docs/your-code.md").read_text("utf-8")
    blueprint = re.search(r"# blueprints/mini.yaml\n([^`]*)", manual)[1]
    write(project.root, "blueprints/mini.yaml", blueprint.replace("http://localhost:8000/v1", server.url))
    script = ["""sed -i 's/split(" ")/split()/' wordcount.py""", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]

    def reply(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        function = {"name": "bash", "arguments": json.dumps({"command": script[turn]})}
        response = completion(body, "Next step.")
        call = {"id": f"call{turn}", "type": "function", "function": function}
        response["choices"][0]["message"]["tool_calls"] = [call]
        return response

    server.reply = reply
    run = project.run("mini").iloc[0]
    assert (run.verdict, run.metric_total_tokens, len(server.calls)) == ("pass", 30, 2), run.verdict_note
