"""Which edits to a project's files make stored runs out of date."""

import pytest
from support import write

from adgtk_nb import Blueprint
from adgtk_nb.blueprint.planning import pins
from adgtk_nb.blueprint.schema.digests import digest_path
from adgtk_nb.components import factory

FILES = {
    "bootstrap.py": "import agents\nimport graders\n",
    "words.py": "SUFFIX = '!'\n",
    "agents.py": """
from adgtk_nb import register_to_factory
from words import SUFFIX

@register_to_factory(factory_id="loud", group="agent")
def loud(task):
    return task.input + SUFFIX
""",
    "graders.py": """
from adgtk_nb import register_to_factory

@register_to_factory
def any_answer(task, answer):
    return True
""",
}


def check_out(root, line_end):
    for name, text in FILES.items():
        (root / name).write_text(text, newline=line_end)


def left(plan):
    return plan.outlook.done, plan.outlook.to_run, plan.outlook.to_regrade


@pytest.mark.parametrize("stored_as", ["LF", "CRLF, hashed byte for byte"])
def test_line_ends_make_no_run_out_of_date(empty, monkeypatch, stored_as):
    write(empty.root, "datasets/q.csv", "id,input\na,1\n")
    write(empty.root, "registry/agents.yaml", "{kind: agent, id: described, adapter: loud}")
    empty.save(Blueprint(agent="described", dataset="q", evaluators=["any_answer"]), "x")
    check_out(empty.root, "\n" if stored_as == "LF" else "\r\n")
    with monkeypatch.context() as earlier_release:
        for module in (factory, pins):
            earlier_release.setattr(module, "source_digests", lambda path: (digest_path(path),) * 3)
        type(empty)(empty.root).run("x")
    for line_end in ("\n", "\r\n"):
        check_out(empty.root, line_end)
        assert left(empty.plan("x")) == (1, 0, 0)

    write(empty.root, "datasets/q.csv", "id,input\na,1\nb,2\n")
    empty.run("x")
    assert sorted(empty.runs("x").output) == ["1!", "2!"]
    write(empty.root, "words.py", "SUFFIX = '?'\n")
    assert left(empty.plan("x")) == (0, 2, 0)


@pytest.mark.parametrize(
    "config",
    [
        {"command": ["sh", "-c", 'cat "${1#*=}"', "sh", "--config={project}/c.txt"]},
        {"command": ["sh", "-c", 'cat "$CONFIG"'], "env": {"CONFIG": "{project}/c.txt"}},
    ],
)
def test_a_file_in_a_commands_option_is_pinned(empty, config):
    blueprint = Blueprint(agent={"id": "command", "config": config})
    write(empty.root, "c.txt", "one")
    first = empty.run(blueprint)
    assert left(empty.plan(blueprint)) == (1, 0, 0)
    write(empty.root, "c.txt", "two")
    assert "1 earlier run is out of date and will run again: input:c.txt changed" in str(
        empty.plan(blueprint)
    )
    second = empty.run(blueprint)
    assert [*first.output, *second.output, *empty.runs().output] == ["one", "two", "two"]
    assert first.setup_hash[0] == second.setup_hash[0]


def test_replies_are_not_reused_once_a_runtimes_option_file_has_changed(empty, toy):
    toy()
    descriptor = empty.root / "registry/toy.yaml"
    descriptor.write_text(
        descriptor.read_text().replace('"{port}"]', '"{port}", "--config={project}/c.txt"]')
    )
    script = empty.root / "toy_runtime.py"
    script.write_text(script.read_text().replace('os.environ.get("LEVEL", "")', 'Path("c.txt").read_text()'))
    blueprint = Blueprint(agent="chat", runtime="toy", dataset="q")
    write(empty.root, "datasets/q.csv", "input\nhi\n")
    for level in ("low", "high"):
        write(empty.root, "c.txt", level)
        assert empty.plan(blueprint).outlook.to_replay == 0
        assert empty.run(blueprint).output.tolist() == [f"{level} hi"]
