import json

import pytest
from support import manifests, write

from adgtk_nb import AdgtkError, Task
from adgtk_nb.scenario.agents.baselines import Reference
from adgtk_nb.scenario.agents.chat import Chat
from adgtk_nb.scenario.agents.command import Command
from adgtk_nb.scenario.spec import Connection, InfrastructureError

AWKWARD = '$(touch made) `a`; "é" {id}\n-x'
ECHO = "import json, os, sys; print(json.dumps([sys.argv[1:], sys.stdin.read(), dict(os.environ)]))"


def test_chat_sends_its_prompts_and_only_the_parameters_that_were_given(inside, server):
    chat = Chat(
        model="small",
        system="Be {style}.",
        prompt='{input} in {language}, as {"a": 1} or {{b}}',
        max_tokens=9,
        stop=["\n"],
        extra_body={"top_k": 3},
        base_url=server.url,
        style="brief",
        reasoning_effort="low",
    )
    chat.solve(Task("t", "{language}?", "secret", fields={"language": "Polish"}))
    assert server.calls[0]["body"] == {
        "model": "small",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": '{language}? in Polish, as {"a": 1} or {b}'},
        ],
        "max_tokens": 9,
        "stop": ["\n"],
        "seed": 7,
        "top_k": 3,
        "reasoning_effort": "low",
    }


def test_chat_can_leave_the_seed_out(inside, server):
    Chat(base_url=server.url, send_seed=False).solve(inside.spec.task)
    assert "seed" not in server.calls[0]["body"]


@pytest.mark.parametrize(
    ("id", "config", "cause"),
    [
        ("chat", {"prompt": "{inptu}"}, "did you mean 'input'"),
        ("chat", {"prompt": "{input} {expected}"}, "nothing fills {expected}"),
        ("chat", {"prompt": "{input} {model}", "model": "m"}, "nothing fills {model}"),
        ("chat", {"prompt": "{Question}"}, "nothing fills {Question}"),
        ("chat", {"prompt": "Hello"}, "every task would get the same prompt"),
        ("chat", {"prompt": "{input} {choices[0]}"}, "nothing fills {choices[0]}"),
        ("chat", {"prompt": "{input[:9]}"}, "cannot fill {input[:9]}"),
        ("chat", {"prompt": "{input!r}"}, "cannot fill {input!r}"),
        ("chat", {"prompt": "{input} {task.input}"}, "nothing fills {task.input}"),
        ("chat", {"prompt": "{input} in `${user.name}`, as {{a[0]}}"}, None),
        *[("chat", {"temperature": value}, "finite") for value in (float("inf"), float("nan"), "inf")],
        ("chat", {"shots": 2}, "shots_from"),
        ("multiple-choice", {}, "`choices` in `dataset.columns`"),
        ("chat", {"base_url": "localhost:80"}, "base_url"),
        ("command", {"command": "agent {input}"}, "list"),
        ("command", {"command": []}, "is empty"),
        ("command", {"command": ["agent", "--message={task}"]}, "nothing fills {task}"),
        ("command", {"command": ["sh", "-c", "agent {input}"]}, "a shell would run"),
        ("command", {"command": ["env", "/bin/bash", "-cx", "--", "agent '{input}'"]}, "a shell would run"),
        ("command", {"command": ["cmd.exe", "/c", "agent", "{input}"]}, "a shell would run"),
        ("command", {"command": ["sh", "-c", 'agent "$1" ${HOME}', "sh", "{input}"]}, None),
        ("reference", {}, "no task has an `expected`"),
    ],
)
def test_an_agent_that_cannot_work_is_refused_in_the_plan(empty, id, config, cause):
    write(empty.root, "datasets/q.csv", "input\nWhy?\n")
    plan = empty.plan({"agent": {"id": id, "config": config}, "dataset": "q", "timeout_seconds": 9})
    assert [cause in finding.message for finding in plan.findings] == [True] * bool(cause), plan.findings


def test_a_command_gets_the_task_once_and_as_data(inside):
    task = Task("t", AWKWARD)
    words, given, _ = json.loads(Command(["{python}", "-c", ECHO, "{input}", "{seed}"]).solve(task))
    assert (words, given) == ([AWKWARD, "7"], "")
    words, given, _ = json.loads(Command(["{python}", "-c", ECHO]).solve(task))
    assert (words, given) == ([], AWKWARD)
    assert not list(inside.workspace.iterdir())


def test_a_command_is_told_of_the_gateway_and_of_no_real_key(inside, server, monkeypatch):
    for name in ("KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "hunter22")
    gateway = inside(connection=Connection(server.url, "KEY"), secrets=("KEY",)).spec.gateway
    agent = Command(["{python}", "-c", ECHO, "{base_url}"], "small", {"WHAT": "{model} in {workspace}"})
    words, _, variables = json.loads(agent.solve(inside.spec.task))
    assert words == [variables["OPENAI_BASE_URL"]] == [variables["ANTHROPIC_BASE_URL"] + "/v1"]
    assert (variables["ANTHROPIC_BASE_URL"], variables["OPENAI_API_KEY"]) == (gateway.url, gateway.token)
    assert "hunter22" not in variables.values() and gateway.route_key not in str(variables)
    assert variables["WHAT"] == f"small in {inside.workspace}"


def test_a_command_that_fails_leaves_its_last_words_and_its_diff(inside):
    with pytest.raises(AdgtkError, match="status 3: it broke"):
        Command(["sh", "-c", "echo half > a.txt; echo it broke >&2; exit 3"]).solve(inside.spec.task)
    assert "+half" in (inside.folder / "workspace.diff").read_text()
    assert inside.record.fatal is None


def test_a_command_that_is_absent_stops_the_execution(inside):
    with pytest.raises(InfrastructureError):
        Command(["no-such-agent"]).solve(inside.spec.task)
    assert "'no-such-agent' was not found" in inside.record.fatal


def test_a_task_too_long_for_an_argument_says_so(inside):
    with pytest.raises(AdgtkError, match="standard input") as raised:
        Command(["echo", "{input}"]).solve(Task("t", "a" * 3_000_000))
    assert not isinstance(raised.value, InfrastructureError)


def test_reference_answers_with_the_solution_else_the_first_expected(inside):
    assert Reference().solve(Task("t", expected=["Kyiv", "Kiev"])) == "Kyiv"
    assert Reference().solve(Task("t", expected=r"\d+", fields={"solution": "12"})) == "12"


def test_reference_passes_noop_fails_and_a_command_sees_no_hidden_test(empty, bug):
    bug(empty.root)
    write(empty.root, "fix.sh", "ls -A; printf 'def add(a, b):\\n    return b + a\\n' > sums.py")
    descriptor = "{kind: agent, id: fixer, adapter: command, config: {command: [sh, '{project}/fix.sh']}}"
    write(empty.root, "registry/fixer.yaml", descriptor)
    check = {"id": "command", "config": {"command": ["test", "-f", "hidden_tests/test_sums.py"]}}
    blueprint = {
        "dataset": "bugs",
        "factors": {"dimensions": {"agent": ["reference", "noop", "fixer"]}},
        "evaluators": ["pytest", check],
        "isolation": {"keep_workspace": True},
    }
    runs = empty.run(blueprint, workers=2).set_index("factor_agent")
    assert runs.verdict.to_dict() == {"reference": "pass", "noop": "fail", "fixer": "pass"}
    assert runs.metric_hidden_test_pass_rate.to_dict() == {"reference": 1, "noop": 0.5, "fixer": 1}
    assert runs.output["fixer"] == "sums.py"
    assert "metric_total_tokens" not in runs
    fixed, idle = (empty.root / f"results/{runs.run_id[agent]}.draft" for agent in ("fixer", "noop"))
    assert [path.name for path in (fixed / "workspace").iterdir()] == ["sums.py"]
    assert "-    return a - b\n+    return b + a\n" in (fixed / "workspace.diff").read_text()
    assert not (idle / "workspace.diff").exists()
    assert "a - b" in (empty.root / "datasets/bugs/add/workspace/sums.py").read_text()


def test_a_users_class_is_an_agent_in_ten_lines_and_may_use_asyncio(empty):
    write(empty.root, "datasets/q.csv", "input,expected\nab,abab\n")
    write(empty.root, "bootstrap.py", "import parrots")
    write(
        empty.root,
        "parrots.py",
        """
        from adgtk_nb import Answer, register_to_factory

        @register_to_factory
        class Parrot:
            def __init__(self, times: int = 2):
                self.times = times

            def solve(self, task):
                return Answer(task.input * self.times, usage={"input_tokens": 1, "output_tokens": self.times})

        import asyncio

        @register_to_factory
        class Awaited:
            async def solve(self, task):
                return await asyncio.sleep(0, "abab")

        @register_to_factory
        class Looping:
            def solve(self, task):
                return asyncio.run(Awaited().solve(task))
        """,
    )
    factors = {"dimensions": {"agent": ["Parrot", "Awaited", "Looping"]}}
    runs = empty.run({"dataset": "q", "factors": factors, "evaluators": ["exact_match"]}, workers=2)
    assert list(runs.verdict) == ["pass"] * 3, [run["error"] for run in manifests(empty.root)]
    assert runs.set_index("factor_agent").metric_total_tokens.dropna().to_dict() == {"Parrot": 3}
