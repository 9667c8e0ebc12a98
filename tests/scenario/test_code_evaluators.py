import sys

import psutil
import pytest
from support import until, write

from adgtk_nb import AdgtkError, Task
from adgtk_nb.scenario.commands import subprocesses
from adgtk_nb.scenario.evaluators.code import CommandCheck, Pytest
from adgtk_nb.scenario.evaluators.code_blocks import code_in

RIGHT = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a - b\n"


def on_the_second_test(statement):
    return f"import os, pytest\ndef add(a, b):\n    if b:\n        {statement}\n    return a\n"


@pytest.mark.parametrize(
    ("code", "share"),
    [
        ("import pytest; pytest.skip(allow_module_level=True)", 0),
        (on_the_second_test("os._exit(0)"), 0),
        (on_the_second_test("pytest.exit('done', returncode=0)"), 0.5),
    ],
)
def test_code_that_exits_early_or_skips_fails(inside, bug, code, share):
    inside(task=bug(inside.root))
    score = Pytest("sums.py")(inside.spec.task, code)
    assert (score.passed, score.value) == (False, share)


def test_code_that_skips_a_test_or_expects_it_to_fail_has_failed_it(inside, bug):
    tests = """
        import sums

        def test_plain(): pass
        def test_skipped(): sums.skip()
        def test_given_up(): sums.give_up()
        """
    inside(task=bug(inside.root, tests))
    code = "import pytest, unittest\ndef skip(): raise unittest.SkipTest\ndef give_up(): pytest.xfail()"
    score = Pytest("sums.py")(inside.spec.task, code)
    assert (score.passed, score.value) == (False, 1 / 3)


@pytest.mark.parametrize(
    ("code", "share", "cause"),
    [
        (WRONG, 0.5, "test_sums.py::test_two - assert -1 == 3"),
        ("import absent", 0, "No module named 'absent'"),
    ],
)
def test_the_note_gives_the_cause_of_a_failure(inside, bug, code, share, cause):
    inside(task=bug(inside.root))
    score = Pytest("sums.py")(inside.spec.task, code)
    assert (score.passed, score.value) == (False, share)
    assert cause in score.note.splitlines()[1]


def test_files_that_the_agent_left_cannot_fake_a_pass_and_stay_untouched(inside, bug):
    inside(task=bug(inside.root))
    left = {
        "conftest.py": "import sums; sums.add = lambda a, b: a + b",
        "pytest.ini": "[pytest]\naddopts = -k zero",
        "pytest.py": "def main(*arguments): return 0",
        "hidden_tests/test_sums.py": "def test_nothing(): pass",
        "hidden_tests/.report.json": "[0, [true]]",
    }
    for name, text in left.items():
        write(inside.workspace, name, text)
    score = Pytest()(inside.spec.task, "")
    assert (score.passed, score.note.splitlines()[0]) == (False, "1 of 2 tests passed")
    files = [path for path in inside.workspace.rglob("*") if path.is_file()]
    assert {path.relative_to(inside.workspace).as_posix(): path.read_text() for path in files} == left | {
        "sums.py": WRONG
    }


def test_the_tests_author_may_load_a_plugin_and_mark_tests_to_leave_out(inside, bug):
    tests = """
        import pytest, unittest

        def test_prints(capsys, from_plugin):
            print("a")
            assert capsys.readouterr().out == "a\\n"

        @pytest.mark.skip
        def test_later(): assert False

        @pytest.mark.xfail
        def test_known(): assert False

        class Old(unittest.TestCase):
            def test_runs(self): pass

            @unittest.skip("later")
            def test_later(self): assert False
        """
    task = bug(inside.root, tests)
    write(task.folder, "hidden_tests/conftest.py", "pytest_plugins = ['plugin']")
    write(task.folder, "hidden_tests/plugin.py", "import pytest\n@pytest.fixture\ndef from_plugin(): pass")
    score = Pytest()(inside(task=task).spec.task, "")
    assert (score.passed, score.note) == (True, "2 of 2 tests passed")


@pytest.mark.parametrize(("tests", "error"), [("def check(): pass", AdgtkError), ("def test(:", SyntaxError)])
def test_broken_hidden_tests_are_not_the_agents_failure(inside, bug, tests, error):
    inside(task=bug(inside.root, tests))
    with pytest.raises(error):
        Pytest()(inside.spec.task, "")


@pytest.mark.parametrize(
    "answer",
    [
        RIGHT,
        f"Here it is:\n```python\n{RIGHT}```\nUse it so:\n```python\nadd(1, 2)\n```",
        f"First:\n```bash\npip install nothing\n```\nThen:\n```py\n{RIGHT}```",
        f"```\n{RIGHT}",
        f"Yours has a bug:\n```python\n{WRONG}```\nFixed:\n```python\n{RIGHT}```",
        f"Here: ```python\n{RIGHT.strip()}```\nOutput:\n```\n3\n```",
        f"<answer>\n```python\n{RIGHT}```\n</answer>",
        f"~~~python\n{RIGHT}~~~\nTest it:\n```python\nimport sums\ndef test_add(): pass\n```",
        "1. Write this:\n   ```Python\n   def add(a, b):\n       return a + b\n   ```",
    ],
)
def test_the_code_in_an_answer_is_found(answer):
    assert code_in(answer, "sums.py").strip() == RIGHT.strip()


def test_helpers_and_imports_in_other_blocks_go_to_the_answer_file_too(inside):
    kept = ["import math", "def root(x): return math.sqrt(x)", "def f(x): return root(x)"]
    blocks = [*kept, "print(f(input()))"]
    answer = "".join(f"Then:\n```python\n{block}\n```\n" for block in blocks)
    assert CommandCheck(["cat", "src/a.py"], "src/a.py")(inside.spec.task, answer).note.split("\n\n") == kept


@pytest.mark.parametrize("answer", [RIGHT, WRONG, "def add(:"])
def test_a_library_that_the_tests_lack_fails_no_answer(inside, bug, answer):
    inside(task=bug(inside.root, "from absent_library.arrays import zeros\ndef test_it(): pass"))
    with pytest.raises(AdgtkError, match="the tests import absent_library; install it"):
        Pytest("sums.py")(inside.spec.task, answer)
    with pytest.raises(AdgtkError, match="the tests import absent_library; install it"):
        Pytest(program="{answer}\nimport absent_library")(Task("a", "b"), answer)


def test_a_module_that_the_answer_lacks_is_its_failure(inside, bug):
    assert not Pytest(program="{answer}\nimport json")(inside.spec.task, "import absent_library").passed
    inside(task=bug(inside.root, "from shapes.round import area\ndef test_it(): pass"))
    assert not Pytest("src/shapes/round.py")(inside.spec.task, "").passed
    assert not Pytest()(inside.spec.task, "").passed


def test_a_program_whose_assertion_fails_has_failed(inside):
    assert not Pytest(program="{answer}\nassert add(1, 2) == 3")(inside.spec.task, WRONG).passed


def test_a_command_gets_the_answer_as_data(inside):
    write(
        inside.root, "check.py", "import sys; sys.exit(not sys.stdin.read() == sys.argv[1] == '$(a) \"é\"')"
    )
    check = CommandCheck(["{python}", "{project}/check.py", "{answer}"])
    assert check(inside.spec.task, '$(a) "é"').passed
    assert not check(inside.spec.task, "other").passed


@pytest.mark.parametrize(
    "command", [["no-such-program"], ["{python}", "{project}/a.py"], ["hidden_tests/run"]]
)
def test_a_checker_that_is_absent_is_an_error(inside, command):
    with pytest.raises(AdgtkError, match=r"not found|has no file"):
        CommandCheck(command)(inside.spec.task, "")


def test_a_program_that_the_agent_did_not_write_is_a_failure(inside):
    assert not CommandCheck(["./build.sh"])(inside.spec.task, "").passed


@pytest.mark.slow
def test_code_that_never_ends_fails_and_leaves_no_process(inside, tmp_path):
    child = [sys.executable, "-c", "import time; time.sleep(600)", str(tmp_path)]
    code = f"import subprocess; subprocess.run({child!r})"
    score = CommandCheck(["{python}", "a.py"], "a.py", timeout_seconds=1)(inside.spec.task, code)
    assert (score.passed, score.note) == (False, "the command took more than 1 s")
    until(lambda: all(process.info["cmdline"] != child for process in psutil.process_iter(["cmdline"])))


def test_code_that_prints_for_ever_is_stopped(inside, bug, monkeypatch):
    monkeypatch.setattr(subprocesses, "LARGEST_OUTPUT", 10**6)
    inside(task=bug(inside.root))
    score = Pytest("sums.py")(inside.spec.task, "while True: print('a' * 1000)")
    assert (score.passed, score.note) == (False, "the tests printed more than the limit of 1 MB")


def test_generated_code_gets_no_secret(inside, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter22")
    inside(secrets=("TOKEN",))
    assert not CommandCheck(["printenv", "TOKEN"])(inside.spec.task, "").passed
    assert CommandCheck(["printenv", "PATH"])(inside.spec.task, "").passed


def test_code_under_src_is_importable(inside, bug):
    inside(task=bug(inside.root, "import products\ndef test_it(): assert products.SIX == 6"))
    assert Pytest("src/products.py")(inside.spec.task, "SIX = 6").passed
