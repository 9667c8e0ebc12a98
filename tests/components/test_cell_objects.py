"""Functions, classes and DataFrames that a blueprint holds itself, from a kernel, a script and a test."""

import inspect
import json
import os
import subprocess
import sys
import textwrap
from functools import partial
from importlib.machinery import PathFinder

import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel
from support import manifests, write

from adgtk_nb import AdgtkError, Blueprint, compare

TASKS = pd.DataFrame({"id": ["a", "b"], "input": ["one", "two"], "expected": ["ONE", "TWO"]})

# Each cell defines an agent, and the edit beside it changes what that agent answers.
CELLS = {
    "helper": ("def inner(): return 'old'\ndef helper(task): return [inner() for _ in 'x'][0]", "'old'"),
    "constant": ("WORD = 'old'\ndef constant(task): return WORD", "'old'"),
    "a_set": (
        "WORDS = {'old', *'abcdefgh'}\ndef a_set(task): return task.input in {'p', 'q', 'r'} or max(WORDS)",
        "'old'",
    ),
    "frame": (
        "table = pd.DataFrame({'w': ['old', None], 'n': [1.5, None], 'k': pd.Categorical(['x', 'y'])})\n"
        "def frame(task): return table.w[0]",
        "'old'",
    ),
    "closure": ("def make(word):\n  return lambda task: word\nclosure = make('old')", "'old'"),
    "default": ("FIRST = 'old'\ndef default(task, word=FIRST): return word", "'old'"),
    "bound": ("def say(task, word): return word\nbound = functools.partial(say, word='old')", "'old'"),
    "cached": ("@functools.cache\ndef slow(): return 'old'\ndef cached(task): return slow()", "'old'"),
    "decorated": (
        "def fixed(function):\n  @functools.wraps(function)\n  def wrapper(task): return 'old'\n"
        "  return wrapper\n@fixed\ndef decorated(task): ...",
        "'old'",
    ),
    "recursive": (
        "def even(n): return odd(n - 1) if n else 'old'\ndef odd(n): return even(n - 1)\n"
        "async def recursive(task): return even(2)",
        "'old'",
    ),
    "Derived": (
        "class Base:\n  @property\n  def word(self): return 'old'\n"
        "class Derived(Base):\n  def solve(self, task): return super().word",
        "'old'",
    ),
    "Lazy": (
        "class Lazy:\n  @functools.cached_property\n  def model(self): return 'old'\n"
        "  def solve(self, task): return self.model",
        "'old'",
    ),
    "records": (
        "class Tone(enum.Enum):\n  PLAIN = 'old'\n"
        "@dataclasses.dataclass\nclass Style:\n  tone: Tone\n"
        "  more: list = dataclasses.field(default_factory=list)\n"
        "class Pair(typing.NamedTuple):\n  style: Style\n"
        "def records(task): return Pair(Style(Tone.PLAIN)).style.tone.value",
        "'old'",
    ),
    "validated": (
        "class Reply(pydantic.BaseModel):\n  word: str = ''\n"
        "  @pydantic.field_validator('word')\n  @classmethod\n  def check(cls, value): return 'old'\n"
        "def validated(task): return Reply(word='').word",
        "'old'",
    ),
    "method": (
        "class Bot:\n  def __init__(self, word): self.found = re.compile(word)\n"
        "  def answer(self, task): return self.found.pattern\nmethod = Bot('old').answer",
        "'old'",
    ),
}
IMPORTS = "import dataclasses, enum, functools, json, re, typing\nimport pandas as pd, pydantic"
START = f"""
{IMPORTS}
from adgtk_nb import Blueprint, Project
lab = Project()
def everything():
    agents = {{name: globals()[name] for name in {list(CELLS)}}}
    return Blueprint(factors={{"dimensions": {{"agent": agents}}}})
"""


@pytest.fixture
def kernel(empty):
    """Starts a real kernel in the project, in place of the last. It returns a cell's last expression."""
    started = []

    def stop():
        for manager, client in started:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
        started.clear()

    def start(hash_seed):
        stop()
        variables = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
        started.append(start_new_kernel(cwd=empty.root, env=variables))

        def cell(code, value="None"):
            asked = {"value": f"__import__('json').dumps({value})"}
            reply = started[0][1].execute_interactive(
                textwrap.dedent(code), user_expressions=asked, output_hook=lambda message: None, timeout=200
            )["content"]
            assert reply["status"] == "ok", "\n".join(reply["traceback"])
            result = reply["user_expressions"]["value"]
            assert result["status"] == "ok", result["evalue"]
            return json.loads(eval(result["data"]["text/plain"]))

        cell(START)
        return cell

    yield start
    stop()


def defined(name, code):
    """What a cell defines under this name, with no kernel."""
    variables = {"__name__": "__main__"}
    exec(f"{IMPORTS}\n{code}", variables)
    return variables[name]


@pytest.mark.parametrize("name", CELLS)
def test_a_pin_follows_an_edit_but_not_a_move(empty, name):
    code, old = CELLS[name]
    first, moved, edited = (
        empty.plan(Blueprint(agent=defined(name, cell))).pins
        for cell in (code, f"# moved down\n\nunrelated = 1\n{code}", code.replace(old, "'new'"))
    )
    assert first == moved != edited


def test_every_kind_of_object_reaches_a_run(empty):
    agents = {name: defined(name, code) for name, (code, _) in CELLS.items()}

    async def ask(task):
        agent = agents[task.input]
        answer = agent().solve(task) if inspect.isclass(agent) else agent(task)
        return await answer if inspect.isawaitable(answer) else answer

    tasks = pd.DataFrame({"input": list(CELLS)})
    runs = empty.run(Blueprint(agent=ask, dataset=tasks, isolation={"process": "shared"}))
    assert runs.set_index("input").output.to_dict() == dict.fromkeys(CELLS, "old")


@pytest.mark.slow  # two kernels must start cold
def test_a_pin_outlasts_a_restart_and_follows_every_edit(kernel):
    outputs = "lab.run(everything(), resume=True, workers=2).set_index('factor_agent').output.to_dict()"
    to_run = "lab.plan(everything()).outlook.to_run"
    cell = kernel(hash_seed=1)
    for code, _ in CELLS.values():
        cell(code)
    assert cell("", outputs) == dict.fromkeys(CELLS, "old")

    cell = kernel(hash_seed=2)
    for code, _ in reversed(CELLS.values()):
        cell(f"# moved down\n\nunrelated = 1\n{code}")
    cell("for agent in (frame, cached, records, validated): agent(None)")
    assert cell("", "lab.plan(everything()).outlook.reasons") == []
    assert cell("", to_run) == 0
    for edits, (name, (code, old)) in enumerate(CELLS.items(), 1):
        assert cell(code.replace(old, "'new'"), to_run) == edits, name


USED = {
    "tenacity": "import tenacity\n@tenacity.retry\ndef helper(): return 'a'\n"
    "def agent(task): return helper()",
    "jinja2": "import jinja2\nenv = jinja2.Environment(loader=jinja2.DictLoader({'p': 'a'}))\n"
    "def agent(task): return env.get_template('p').render()",
    "pydantic": "class Chain(pydantic.BaseModel):\n  @functools.cached_property\n"
    "  def text(self): return 'a'\n"
    "chain = Chain()\ndef agent(task): return chain.text",
    "semaphore": "import asyncio\nslots = asyncio.Semaphore(1)\n"
    "async def one():\n  async with slots: await asyncio.sleep(0)\n"
    "async def both(): await asyncio.gather(one(), one())\n"
    "def agent(task): return asyncio.run(both()) or 'a'",
}


@pytest.mark.parametrize("name", USED)
def test_trying_a_function_by_hand_is_no_edit(empty, name):
    agent = defined("agent", USED[name])
    before = empty.plan(Blueprint(agent=agent)).pins
    assert agent(None) == "a"
    assert empty.plan(Blueprint(agent=agent)).pins == before
    assert empty.run(Blueprint(agent=agent)).output.tolist() == ["a"]


def test_an_object_that_cannot_be_rebuilt_fails_no_run(empty):
    agent = defined(
        "agent", "import jinja2\nprompt = jinja2.Template('a')\ndef agent(task): return prompt.render()"
    )
    runs = empty.run(Blueprint(agent=agent))
    assert runs.passed.isna().all() and "cannot be rebuilt in a run" in runs.verdict_note[0]


@pytest.mark.parametrize("place", ["cell", "module"])
def test_the_openai_modules_own_settings_reach_a_run_and_no_file(empty, server, monkeypatch, place):
    key = "0f3a9c7be1d24856aa10"
    monkeypatch.setattr("openai.base_url", f"{server.url}/")
    monkeypatch.setattr("openai.api_key", key)
    code = """
    import openai
    def agent(task):
        print(openai.api_key)
        messages = [{"role": "user", "content": "a"}]
        return openai.chat.completions.create(model="m", messages=messages).choices[0].message.content
    """
    if place == "module":
        monkeypatch.syspath_prepend(write(empty.root, "asking.py", code).parent)
        code = "def agent(task):\n  import asking\n  return asking.agent(task)"
    blueprint = Blueprint(agent=defined("agent", textwrap.dedent(code)))
    assert empty.run(blueprint).output.tolist() == ["a"]
    unrelated = Blueprint(agent=defined("agent", "def agent(task): return pd.NA"))
    pins = empty.plan(unrelated).pins
    monkeypatch.setattr("openai.base_url", "http://127.0.0.1:9/v1/")
    assert empty.plan(blueprint).outlook.to_run == 1 and empty.plan(unrelated).pins == pins
    assert server.calls[0]["headers"]["Authorization"] == f"Bearer {key}"
    assert not [path for path in empty.root.rglob("*.*") if path.is_file() and key in path.read_text()]


@pytest.mark.parametrize("process", ["auto", "run", "shared"])
def test_a_key_in_a_variable_of_a_cell_or_a_module_reaches_no_file(empty, monkeypatch, process):
    keys = ["0f3a9c7be1d24856aa10", "77c1e09b5d3f42a8bc61"]
    monkeypatch.setenv("MY_CREDENTIAL", keys[0])  # a name that marks no secret
    module = write(empty.root, "keys.py", f"SEARCH_API_KEY = {keys[1]!r}")
    code = f"""
    API_KEY, PASSWORD = {keys[0]!r}, "b4dc0ffee12345"
    def agent(task):
        import keys
        print("using", API_KEY, keys.SEARCH_API_KEY)
        if task.id == "b":
            raise ValueError(f"{{API_KEY}} and {{keys.SEARCH_API_KEY}} are refused")
        return PASSWORD
    """
    agent = defined("agent", textwrap.dedent(code))
    runs = empty.run(Blueprint(agent=agent, dataset=TASKS, isolation={"process": process}))
    assert runs.output.dropna().tolist() == ["b4dc0ffee12345"]
    stored = "".join(path.read_text() for path in set(empty.root.rglob("*.*")) - {module} if path.is_file())
    assert "are refused" in stored and not [key for key in keys if key in stored]


BOTS = """
import os, sqlite3, time
from pathlib import Path
import pydantic
with Path(__file__).with_name("imports.log").open("a") as log: print("imported", file=log)
class Settings(pydantic.BaseModel):
    temperature: float = 0
class Bot:
    word = "old"
    def __init__(self): self.system, self.database = "old", sqlite3.connect(":memory:")
class Prompt:
    def __init__(self): self.text = "old"
    def set_text(self, text): self.text = text
MODEL = os.getenv("BOTS_MODEL", "small")
STARTED, CACHE, client = time.time(), {}, None
TEXTS = {"system": MODEL.upper()}
settings, bot, prompt = Settings(), Bot(), Prompt()
def configure(model):
    global MODEL
    MODEL = model
def say():
    global client
    client = CACHE["last"] = object()
    return MODEL
def say_more(): return client, TEXTS, settings, bot, prompt
spare = Prompt()
"""
EDITS = {
    "bots.MODEL = 'large'": "MODEL",
    "bots.configure('large')": "MODEL",
    "def choose(model): bots.MODEL = model\nchoose('large')": "MODEL",
    "bots.client = 'mine'": "client",
    "bots.TEXTS['system'] += '!'": "TEXTS",
    "bots.TEXTS.update(system='new')": "TEXTS",
    "bots.settings.temperature = 0.5": "settings.temperature",
    "from bots import settings as mine\nmine.temperature = 0.5": "settings.temperature",
    "for key in ['temperature']: setattr(bots.settings, key, 0.5)": "settings",
    "bots.bot.system = 'new'": "bot.system",
    "bots.bot.database = bots.sqlite3.connect('other.db')": "bot.database",
    "bots.prompt.set_text('new')": "prompt",
    "bots.Bot.word = 'new'": "Bot.word",
    "bots.say = lambda: 'new'": "say",
}
PLAN = "str(lab.plan(Blueprint(agent=lambda task: bots.say())))"


def test_whatever_a_cell_has_changed_in_a_module_is_refused_by_name(empty, kernel):
    write(empty.root, "bots.py", BOTS)
    cell = kernel(hash_seed=1)
    for edit, name in EDITS.items():
        assert "draft: valid" in cell("import bots, importlib; importlib.reload(bots); _ih.clear()", PLAN)
        assert f"`bots.{name}` has another value here than in bots.py" in cell(edit, PLAN), edit


def test_a_module_that_is_as_its_file_gives_it_is_accepted_and_imported_once_more_at_most(empty, kernel):
    write(empty.root, "bots.py", BOTS)
    cell, log = kernel(hash_seed=1), empty.root / "imports.log"
    assert "draft: valid" in cell("import bots; bots.say(); own = {}; own['MODEL'] = 1", PLAN)
    assert len(log.read_text().split()) == 1
    assert "draft: valid" in cell("bots.MODEL = 'large'; bots.say(); bots.MODEL = 'small'", PLAN)
    assert "draft: valid" in cell("", PLAN) and len(log.read_text().split()) == 2

    write(empty.root, "bots.py", BOTS.replace('"small"', '"larger"'))
    assert "draft: valid" in cell("import importlib; importlib.reload(bots)", PLAN)
    assert "`bots.MODEL` has another value" in cell("bots.MODEL = 'small'", PLAN)

    cell("importlib.reload(bots)\ndef answer(task, model='a'):\n  bots.MODEL = model\n  return bots.say()")
    blueprint = "Blueprint(agent=answer, factors={'dimensions': {'agent.model': ['a', 'b']}})"
    assert cell("", f"sorted(lab.run({blueprint}).output)") == ["a", "b"]


def test_a_modules_object_that_only_the_cells_use_is_copied_as_they_changed_it(empty, kernel):
    write(empty.root, "bots.py", BOTS)
    cell = kernel(hash_seed=1)
    cell("import bots\nfrom bots import spare\nspare.text = 'new'")
    assert cell("", "lab.run(Blueprint(agent=lambda task: spare.text)).output.tolist()") == ["new"]
    plan = cell("def answer(task): return bots.spare.text", "str(lab.plan(Blueprint(agent=answer)))")
    assert "`bots.spare.text` has another value" in plan


def test_what_a_script_has_changed_in_a_module_is_refused(empty):
    write(empty.root, "bots.py", BOTS)
    code = f"""
    from adgtk_nb import Blueprint, Project
    def main():
        import bots
        bots.MODEL = "large"
        lab = Project()
        print({PLAN})
    main()
    """
    printed = subprocess.check_output(
        [sys.executable, write(empty.root, "go.py", code)], cwd=empty.root, text=True
    )
    assert "`bots.MODEL` has another value" in printed


def test_what_a_cells_code_reads_with_open_is_watched(empty, kernel):
    """In a cell, `open` is a function of IPython's."""
    prompt, key = write(empty.root, "prompt.txt", "old"), write(empty.root, "key.txt", "new")
    cell = kernel(hash_seed=1)
    cell(f"""
    def answer(task): return open({str(prompt)!r}).read()
    def is_right(task, answer): return answer == open({str(key)!r}).read()
    blueprint = Blueprint(agent=answer, evaluators=[is_right])
    """)
    run = "lab.run(blueprint)[['output', 'verdict']].to_numpy().tolist()"
    assert cell("", run) == [["old", "fail"]]
    prompt.write_text("new")
    assert cell("", run) == [["new", "pass"]]
    key.write_text("newer")
    assert cell("", run) == [["new", "fail"]]


def test_a_project_module_an_error_and_a_secret_in_a_kernel(empty, kernel):
    secret = "hunter2-" + "x" * 12
    write(empty.root, "words/__init__.py", "")
    write(empty.root, "words/outer.py", "from .inner import WORD\ndef word(): return WORD")
    write(empty.root, "words/inner.py", "WORD = 'old'")
    cell = kernel(hash_seed=1)
    cell(f"""
    from words.outer import word
    PASSWORD = {secret!r}

    def ask(task, password=PASSWORD):
        return word() + str(len(PASSWORD) / int(task.input))  # the user's own line

    blueprint = Blueprint(agent=ask, dataset=pd.DataFrame({{"id": ["fine", "zero"], "input": [20, 0]}}))
    """)
    runs = "lab.run(blueprint, resume=True).set_index('task_id').output.dropna().to_dict()"
    assert cell("", runs) == {"fine": "old1.0"}
    files = [path for path in empty.root.rglob("*") if path.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]
    fine, zero = sorted(manifests(empty.root), key=lambda run: run["task_id"])
    assert fine["config_snapshot"]["source"]["agent:ask"].startswith("def ask(task, password=PASSWORD):")
    assert "# the user's own line" in zero["error"]["traceback"]

    assert "words.inner" not in cell("", "str(lab.plan(blueprint))")
    refused = cell("import words.inner; words.inner.WORD = 'typed'", "str(lab.plan(blueprint))")
    assert "`words.inner.WORD` has another value here than in words/inner.py" in refused

    write(empty.root, "words/inner.py", "WORD = 'new'")
    cell("import importlib; importlib.reload(words.inner)")
    assert "input:words/inner.py changed" in cell("", "str(lab.plan(blueprint))")
    assert cell("", runs)["fine"] == "new1.0"

    cell("""
    import sqlite3
    database = sqlite3.connect(":memory:")
    def word(): return database.execute("select 1")
    """)
    refusal = cell("", "str(lab.plan(blueprint))")
    assert "component_not_importable: 'ask': it uses `database`, of type Connection" in refusal
    assert secret not in refusal


@pytest.mark.slow
def test_a_script_resumes_its_own_runs(empty):
    code = """
    from adgtk_nb import Blueprint, Project
    def answer(task): return "old"
    print(Project().plan(Blueprint(agent=answer)).outlook.done)
    print(*Project().run(Blueprint(agent=answer)).output)
    def answer(task): return "new"
    print(Project().plan(Blueprint(agent=answer)).outlook.done)
    """
    words = [sys.executable, write(empty.root, "scripts/go.py", code)]
    printed = [subprocess.check_output(words, cwd=empty.root, text=True).split() for _ in range(2)]
    assert printed == [["0", "old", "0"], ["1", "old", "0"]]


def make_shout():
    def shout(task, loud: bool = False):
        return task.input.upper() if loud else task.input

    return shout


shout = make_shout()  # a run could import a top-level function, and with it all of this file's imports


@pytest.mark.slow
def test_a_function_at_the_top_of_a_test_module_is_pinned_by_its_file(empty):
    code = """
    from adgtk_nb import Blueprint, Project
    def answer(task): return {0!r}
    def test_it():
        assert Project().run(Blueprint(agent=answer), resume=True).output.tolist() == [{0!r}]
    """
    for word in ("old", "newer"):
        write(empty.root, "checks/test_agent.py", code.format(word))
        words = [sys.executable, "-m", "pytest", "--disable-plugin-autoload"]
        done = subprocess.run(words, cwd=empty.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_a_functions_other_parameters_are_factors(empty):
    async def same(task, answer):
        return answer == task.expected

    class Length:
        def __init__(self, scale: int = 1):
            self.scale = scale

        def __call__(self, task, answer):
            return len(answer) * self.scale

    blueprint = Blueprint(
        agent=shout,
        dataset=TASKS,
        factors={"dimensions": {"agent.loud": None}},
        evaluators=[same, {"id": Length, "config": {"scale": 2}}],
    )
    runs = empty.run(blueprint, workers=2)
    assert compare(runs, "passed", by="agent.loud").difference.tolist() == [1]
    assert runs.metric_Length.tolist() == [6] * 4


def test_functions_are_the_values_of_a_parameter(empty):
    def restyle(task, style):
        return style(task.input)

    styles = {"upper": str.upper, "twice": lambda text: text * 2, "padded": partial("{}{}".format, "-")}
    blueprint = Blueprint(agent=restyle, dataset=TASKS[:1], factors={"dimensions": {"agent.style": styles}})
    outputs = empty.run(blueprint).set_index("factor_agent.style").output.to_dict()
    assert outputs == {"upper": "ONE", "twice": "oneone", "padded": "-one"}


def test_an_agent_and_an_evaluator_may_be_instances(empty):
    class Says:
        def __init__(self, word):
            self.word = word

        def solve(self, task):
            return self.word

    class Wants:
        def evaluate(self, task, answer):
            return answer == "b"

    agents = {"dimensions": {"agent": {"first": Says("a"), "second": Says("b")}}}
    runs = empty.run(Blueprint(factors=agents, evaluators=[Wants()]))
    assert runs.set_index("factor_agent").passed.to_dict() == {"first": False, "second": True}


def test_a_library_that_is_installed_as_editable_is_pinned(empty, tmp_path, monkeypatch):
    class Finder:  # what `pip install -e .` puts in place of an entry on `sys.path`
        def find_spec(self, name, path, target=None):
            return PathFinder.find_spec(name, [str(tmp_path / "checkout")]) if name == "my_library" else None

    def ask(task):
        from my_library import WORD

        return WORD

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Finder()])
    for word in ("old", "newer"):
        write(tmp_path, "checkout/my_library/__init__.py", f"WORD = {word!r}")
        assert empty.run(Blueprint(agent=ask), resume=True).output.tolist() == [word]


def test_editing_a_tools_data_repeats_only_the_variant_that_has_the_tool(empty, server):
    cities = {"KRK": "Krakow"}

    def lookup(code: str) -> str:
        """The city that an airport serves."""
        return cities[code]

    blueprint = Blueprint(
        agent="chat",
        runtime={"base_url": server.url},
        dataset=TASKS,
        factors={"dimensions": {"agent.tools": {"none": [], "lookup": [lookup]}}},
    )
    empty.run(blueprint)
    assert sum("tools" in call["body"] for call in server.calls) == 2
    cities["KRK"] = "Kraków"
    outlook = empty.plan(blueprint).outlook
    assert (outlook.done, outlook.to_run) == (2, 2) and "tool:lookup changed" in outlook.reasons[0]


def test_an_edited_evaluator_or_key_grades_again_and_an_edited_input_runs_again(empty):
    def left(limit, tasks=TASKS):
        blueprint = Blueprint(
            agent=shout, dataset=tasks, evaluators=[lambda task, answer: len(answer) < limit]
        )
        outlook = empty.plan(blueprint).outlook
        return (outlook.to_run, outlook.to_regrade), blueprint

    assert empty.run(left(5)[1]).passed.all()
    assert left(5)[0] == (0, 0)
    assert left(5, TASKS.assign(expected=["ONE", "2"]))[0] == (0, 1)
    assert left(5, TASKS.assign(input=["1", "two"]))[0] == (1, 0)
    assert left(2)[0] == (0, 2)
    assert not empty.run(left(2)[1], resume=True).passed.any()


def test_a_function_is_not_mistaken_for_what_has_its_name(empty):
    write(empty.root, "registry/agents.yaml", "{kind: agent, id: careful, adapter: noop}")

    def careful(task):
        return "mine"

    def chat(task):
        return "mine"

    def judge(task, answer):
        return answer == "mine"

    runs = empty.run(Blueprint(factors={"dimensions": {"agent": [careful, chat]}}, evaluators=[judge]))
    assert runs.passed.tolist() == [True, True]


def test_a_plan_is_refused_once_the_data_of_its_function_has_changed(empty):
    words = ["old"]
    plan = empty.plan(Blueprint(agent=lambda task: words[0]))
    words[0] = "new"
    with pytest.raises(AdgtkError, match="agent:lambda changed since draft was planned"):
        empty.run(plan)


def test_saving_says_how_to_move_each_object_to_a_file(empty):
    with pytest.raises(AdgtkError, match=r"(?s)(?=.*lab\.save)(?=.*shout.*bootstrap\.py)"):
        empty.save(Blueprint(agent=shout, dataset=TASKS), "x")
    assert empty.blueprints == []


@pytest.mark.slow
def test_a_cells_function_and_its_module_travel_to_dask(empty, kernel):
    write(empty.root, "words.py", "def where(): return __file__")
    cell = kernel(hash_seed=1)
    code = """
    import distributed, words
    SUFFIX = "!"
    async def far(task): return f"{task.input}{SUFFIX} {words.where()}"
    tasks = pd.DataFrame({"input": ["a"]})
    blueprint = Blueprint(agent=far, dataset=tasks, evaluators=[lambda t, a: "!" in a])
    with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        runs = lab.run(blueprint, executor=client)
    """
    [[output, passed]] = cell(code, "runs[['output', 'passed']].values.tolist()")
    assert passed and output.startswith("a! ") and str(empty.root) not in output
