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


@pytest.mark.parametrize(
    ("script", "code", "hidden"),
    [
        ("a.py", "parser.read(Path(__file__).parent / 'conf' / 's.ini')", "conf"),
        ("a.py", "glob(f'{HERE}/conf/*.ini')", "conf"),
        ("a.sh", 'agent "$(cat "$HERE/conf/s.ini")"', "conf/s.ini"),
        ("a.py", "import dotenv; dotenv.load_dotenv()", ".env"),
        ("a.py", "print({'conf': reply['conf']})", None),
    ],
)
def test_so_is_a_folder_a_shell_scripts_file_and_a_dotenv_with_settings(empty, script, code, hidden):
    for name, text in {script: code, "conf/s.ini": "", ".env": "MODEL=large"}.items():
        write(empty.root, name, text)
    found = messages(empty, f"{{project}}/{script}")
    assert [message.split("'")[3] for message in found] == ([hidden] if hidden else [])
    assert messages(empty, f"{{project}}/{script}", inputs=["conf", ".env"]) == []


def test_a_program_that_chooses_its_own_model_may_have_a_budget(empty):
    keys = {"runtime": {"base_url": "http://127.0.0.1:9/v1"}, "prices": {"m": {"input": 1, "output": 1}}}
    assert messages(empty, limits={"max_cost": 5}, **keys) == []
