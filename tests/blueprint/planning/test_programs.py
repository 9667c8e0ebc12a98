"""What a plan says of a command agent's words and files."""

import pytest
from support import write


def messages(lab, *words, **keys):
    agent = {"id": "command", "config": {"command": ["python", *words]}}
    plan = lab.plan({"agent": agent, "timeout_seconds": 9} | keys)
    return [f"{finding.severity}: {finding.message}" for finding in plan.findings]


def test_a_relative_path_is_refused_unless_the_workspace_has_the_file(empty):
    for name in (
        "code/main.py",
        "datasets/bugs/one/description.md",
        "datasets/bugs/one/workspace/code/main.py",
    ):
        write(empty.root, name, "pass")
    [message] = messages(empty, "code/main.py")
    assert message.startswith("error") and "write '{project}/code/main.py'" in message
    assert messages(empty, "{project}/code/main.py", "code", "x" * 5000) == []
    assert messages(empty, "code/main.py", inputs=["code"]) == []
    assert messages(empty, "code/main.py", dataset="bugs") == []


def test_a_file_that_a_script_names_and_the_sandbox_hides_is_a_warning(empty):
    write(empty.root, "code/main.py", "import wording; names = ['.env', 'absent.txt', 'wording.py', '']")
    write(empty.root, "code/wording.py", "import pathlib; pathlib.Path(__file__).with_name('p.txt').exists()")
    for name in ("code/p.txt", "code/.env"):
        write(empty.root, name, "a")
    script = "{project}/code/main.py"
    [message] = messages(empty, script)
    assert message.startswith("warning") and "wording.py names 'code/p.txt'" in message
    assert messages(empty, script, inputs=["code/p.txt"]) == []
    assert messages(empty, script, "--prompt={project}/code/p.txt") == []
    assert messages(empty, script, isolation={"sandbox": "none"}) == []


@pytest.mark.parametrize(
    ("dimensions", "remedy"),
    [
        ({"agent.style": ["a", "b"]}, "list whole commands under the factor `agent.command`"),
        ({"agent.command": {"a": ["a"], "b": ["b"]}}, "remove it from agent.config"),
    ],
)
def test_a_wrong_way_to_vary_a_program_names_the_right_one(empty, dimensions, remedy):
    [message] = messages(empty, "{style}", factors={"dimensions": dimensions})
    assert remedy in message
