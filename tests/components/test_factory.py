import os
import re
import shutil
import sys
from unittest import mock

import pytest
from support import CASES, scenario, write

from adgtk_nb import AdgtkError, Project, register_to_factory
from adgtk_nb.components import registration

SCENARIO = """
    from adgtk_nb import register_to_factory

    @register_to_factory(factory_id="{id}")
    class Mine:
        "What it does."
        def __init__(self, {name}: int = 1): ...
        def run_scenario(self, result_folders): ...
"""


@pytest.fixture(autouse=True)
def nothing_registered():
    with mock.patch.dict(registration.global_registrations, clear=True):
        yield


def project(root, module="mine", id="mine", name="depth"):
    write(root, "blueprints/b.yaml", f"factory_id: {id}")
    write(root, "bootstrap.py", f"import {module}")
    write(root, module.replace(".", "/") + ".py", SCENARIO.format(id=id, name=name))
    return Project(root)


def parameters(lab, id="mine"):
    return list(lab.factory.find(id, "scenario").parameters)


def codes(plan):
    return [finding.code for finding in plan.findings if finding.severity == "error"]


@pytest.mark.parametrize("module", ["mine", "parts.mine"])
def test_two_projects_do_not_see_each_other(tmp_path, module):
    path, modules = sys.path[:], set(sys.modules)
    one, two = project(tmp_path / "one", module), project(tmp_path / "two", module, name="width")
    three = project(tmp_path / "three", module, id="other")
    assert [parameters(lab) for lab in (one, two, one)] == [["depth"], ["width"], ["depth"]]
    assert codes(three.plan({"factory_id": "mine"})) == ["scenario_unknown"]
    assert sys.path == path and not {"bootstrap", "mine", "parts"} & (set(sys.modules) - modules)


def test_an_edit_within_the_same_second_is_seen_without_a_restart(tmp_path):
    lab = project(tmp_path)
    assert parameters(lab) == ["depth"]
    status = (tmp_path / "mine.py").stat()
    file = write(tmp_path, "mine.py", SCENARIO.format(id="mine", name="width"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert parameters(lab) == parameters(Project(tmp_path)) == ["width"]


def test_new_files_and_a_fixed_bootstrap_are_seen(empty):
    write(empty.root, "bootstrap.py", "import later")
    assert codes(empty.plan({"factory_id": "mine"})) == ["bootstrap_failed"]
    write(empty.root, "later.py", SCENARIO.format(id="mine", name="depth"))
    assert empty.plan({"factory_id": "mine"}).valid
    scenario(empty.root, "new", "pass")
    write(empty.root, "registry/m.yml", "{kind: metric, id: joy}")
    assert empty.plan({"factory_id": "new", "metrics": ["joy"]}).valid


def test_bootstrap_runs_once_with_its_hooks_in_order_and_not_to_read_results(empty, capsys):
    hooks = "".join(f"def {hook}(): print({hook!r})\n" for hook in ("user_code", "builtin", "foundation"))
    write(empty.root, "bootstrap.py", hooks)
    assert empty.runs().empty and not capsys.readouterr().out
    assert empty.plan({"agent": "noop"}).valid and empty.plan({"agent": "chat"}).valid
    assert capsys.readouterr().out.split() == ["foundation", "builtin", "user_code"]


def test_registering_is_a_decorator_or_a_call_and_the_group_is_inferred(empty):
    text = """
        from adgtk_nb import SupportsFactory, register_to_factory

        class Solver(SupportsFactory):
            summary, tags = "Solves", ["x"]
            def solve(self, task): ...

        class Grader:
            def evaluate(self, task, answer): ...

        @register_to_factory
        def short(task, answer):
            '''Is short.

            More.'''

        def user_code():
            register_to_factory(Solver)
            register_to_factory(Grader)
            register_to_factory(Solver, factory_id="again", group="own", summary="Too")
    """
    write(empty.root, "bootstrap.py", text)
    own = [(c.group, c.id, c.summary, c.tags) for c in empty.factory.components.values() if not c.builtin]
    assert sorted(own) == [
        ("agent", "Solver", "Solves", ("x",)),
        ("evaluator", "Grader", "", ()),
        ("evaluator", "short", "Is short.", ()),
        ("own", "again", "Too", ("x",)),
    ]


@pytest.mark.parametrize("item", ["an-id", object()])
def test_only_a_class_or_a_function_can_be_registered(item):
    with pytest.raises(AdgtkError, match="a class or a function"):
        register_to_factory(item)


def test_a_class_from_a_cell_is_refused_with_the_remedy_until_it_is_moved(tmp_path):
    (tmp_path / "blueprints").mkdir()
    lab = Project(tmp_path)
    exec(SCENARIO.format(id="mine", name="depth").replace("\n    ", "\n"), {"__name__": "__main__"})
    plan = lab.plan({"factory_id": "mine"})
    assert codes(plan) == ["component_not_importable"] and "bootstrap.py" in plan.findings[0].message
    assert lab.plan({"agent": "noop"}).valid
    project(tmp_path)
    assert lab.plan("b").valid


def test_a_class_made_inside_a_hook_can_be_used(empty):
    text = """
        from adgtk_nb import register_to_factory

        def user_code():
            @register_to_factory
            class Inner:
                def solve(self, task): ...
    """
    write(empty.root, "bootstrap.py", text)
    assert empty.plan({"agent": "Inner"}).valid


def test_a_module_that_the_user_imported_is_used_as_it_is_on_disk_once_bootstrap_imports_it(
    empty, monkeypatch
):
    write(empty.root, "by_hand.py", SCENARIO.format(id="mine", name="depth"))
    monkeypatch.syspath_prepend(empty.root)
    module = __import__("by_hand")
    try:
        assert codes(empty.plan({"factory_id": "mine"})) == ["component_not_importable"]
        write(empty.root, "bootstrap.py", "import by_hand")
        write(empty.root, "by_hand.py", SCENARIO.format(id="mine", name="width"))
        assert parameters(empty) == ["width"] and sys.modules["by_hand"] is module
        assert "mine" not in project(empty.root.parent / "other", id="other").factory.ids("scenario")
    finally:
        del sys.modules["by_hand"]


@pytest.mark.parametrize("imported_first", [False, True])
def test_a_library_that_is_installed_as_editable_registers_at_every_load(
    empty, tmp_path, monkeypatch, imported_first
):
    write(tmp_path, "checkout/my_library/__init__.py", "from . import parts")
    write(tmp_path, "checkout/my_library/parts.py", SCENARIO.format(id="mine", name="depth"))
    write(empty.root, "bootstrap.py", "import my_library")
    monkeypatch.syspath_prepend(tmp_path / "checkout")
    try:
        if imported_first:
            __import__("my_library")
        before = empty.plan({"factory_id": "mine"})
        assert before.valid and Project(empty.root).plan({"factory_id": "mine"}).valid
        write(tmp_path, "checkout/my_library/parts.py", SCENARIO.format(id="mine", name="breadth"))
        after = empty.plan({"factory_id": "mine", "init_config": {"breadth": 2}})
        assert after.valid and after.pins["scenario:mine"] != before.pins["scenario:mine"]
    finally:
        del sys.modules["my_library"], sys.modules["my_library.parts"]


def test_a_library_that_can_run_only_once_does_not_fail_the_next_load(empty, tmp_path, monkeypatch):
    write(tmp_path, "checkout/my_library/__init__.py", "import sys; sys.once.pop()\nfrom . import parts")
    write(tmp_path, "checkout/my_library/parts.py", SCENARIO.format(id="theirs", name="depth"))
    write(empty.root, "mine.py", SCENARIO.format(id="mine", name="depth"))
    write(empty.root, "bootstrap.py", "import my_library, mine")
    monkeypatch.syspath_prepend(tmp_path / "checkout")
    monkeypatch.setattr(sys, "once", [1], raising=False)
    try:
        assert [Project(empty.root).plan({"factory_id": "mine"}).valid for _ in range(2)] == [True, True]
    finally:
        del sys.modules["my_library"], sys.modules["my_library.parts"]


def test_an_id_that_is_defined_twice_names_both_files(tmp_path):
    lab = project(tmp_path)
    scenario(tmp_path, "mine", "pass")
    assert "mine.py and notebooks/scenarios/mine.ipynb" in lab.plan("b").findings[0].message


def test_two_classes_of_one_id_in_one_file_are_refused(tmp_path):
    lab = project(tmp_path)
    text = SCENARIO.format(id="mine", name="depth")
    write(tmp_path, "mine.py", text + text.replace("Mine", "Copy"))
    assert codes(lab.plan("b")) == ["descriptor_invalid"]


def test_a_pin_covers_the_files_of_base_classes(tmp_path):
    lab = project(tmp_path)
    text = SCENARIO.format(id="mine", name="depth").replace("class Mine", "class Mine(base.Base)")
    write(tmp_path, "mine.py", "    import base" + text)
    pins = []
    for value in (1, 2):
        write(tmp_path, "base.py", f"class Base: x = {value}")
        pins.append(lab.plan("b").pins["scenario:mine"])
    assert pins[0] != pins[1]


@pytest.mark.parametrize(
    ("name", "arguments", "more"),
    [
        ("plain", {"negation": False}, {}),
        ("negation", {"negation": True}, {}),
        ("mapping-form", {}, {"threshold": 0.5}),
    ],
)
def test_both_spellings_of_nested_components_load_and_we_write_the_mapping(tmp_path, name, arguments, more):
    lab = Project(shutil.copytree(CASES / "adgtk-project", tmp_path / "ported"))
    source = lab.root / "sentiment.py"
    source.write_text(re.sub(r"from adgtk[\w.]* ", "from adgtk_nb ", source.read_text("utf-8")), "utf-8")
    plan = lab.plan(name)
    [variant] = plan.to_dict()["variants"]
    labeller = {"factory_id": "keyword-labeller", "init_config": arguments}
    assert plan.valid and variant["scenario_parameters"] == {"labeller": labeller} | more
    assert "attribute" not in lab.save(plan.blueprint, "again").read_text()
    assert lab.plan("again").to_dict()["variants"] == [variant]
