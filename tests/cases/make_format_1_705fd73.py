"""Makes the project format-1-705fd73/, and format-1-705fd73.json with the tables that it gives.

With commit 705fd73 installed, and neither of the two there: python tests/cases/make_format_1_705fd73.py
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import CASES, scenario, until, write

from adgtk_nb import Project

MODEL = '''
"""The project's model server. It is a managed runtime, so stored replies do not depend on its port.

It adds each request to requests.log. It refuses a prompt with the text in REFUSE, and stalls on that in STALL.
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CAPITALS = {"Poland": "Warsaw", "Namibia": "Windhoek", "Colombia": "Bogotá"}


def message(body, prompt):
    if body["model"] == "judge":
        return {"content": "Wrong city. FAIL" if "Paris" in json.dumps(body) else "PASS"}
    if body["messages"][-1]["role"] == "tool":
        return {"content": f"The tool says {prompt}."}
    country = next((name for name in CAPITALS if name in prompt), None)
    if body.get("tools"):
        function = {"name": "capital", "arguments": json.dumps({"country": country})}
        return {"content": None, "tool_calls": [{"id": "call-1", "type": "function", "function": function}]}
    if prompt.startswith("Double"):
        return {"content": f"Answer: {int(prompt.split()[1]) * (2 if body['model'] == 'large' else 3)}"}
    if "\\nA. " in prompt:
        return {"content": next(line for line in prompt.splitlines() if line.endswith(CAPITALS[country]))}
    if body["model"] == "small" and country != "Poland":
        return {"content": "It is Paris."}
    return {"content": f"It is {CAPITALS[country]}.", "reasoning_content": "I know this one."}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"object": "list", "data": []})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][-1]["content"]
        with open("requests.log", "a", encoding="utf-8") as log:
            log.write(json.dumps(body) + "\\n")
        if os.environ.get("STALL", "\\0") in prompt:
            threading.Event().wait()
        if os.environ.get("REFUSE", "\\0") in prompt:
            return self.send(503, {"error": {"message": "overloaded"}})
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message(body, prompt)}}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        head = {"id": "c", "object": "chat.completion", "created": 0, "model": body["model"]}
        self.send(200, head | {"choices": [choice], "usage": usage, "hints": os.environ.get("HINTS") == "true"})

    def send(self, status, data):
        raw = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(raw)))
        self.end_headers()
        self.wfile.write(raw)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
'''

FILES = {
    "model.py": MODEL,
    "registry/model.yaml": """
        kind: runtime
        id: scripted
        command: ["{python}", model.py, "{port}"]
        base_url: http://127.0.0.1:{port}/v1
        ---
        {kind: plugin, id: hints, signal: hints}
        ---
        {kind: dimension, id: hints, source: plugin.hints, env: HINTS, type: bool}
    """,
    "bootstrap.py": "import agents\n",
    "agents.py": '''
        from adgtk_nb import current_run, register_to_factory


        @register_to_factory(group="tool")
        def capital(country: str) -> str:
            """The capital of a country."""
            return {"Poland": "Warsaw", "Colombia": "Bogotá"}[country]


        @register_to_factory(group="agent")
        def asks_twice(task, model: str = "large"):
            draft = current_run().ask(task.input, model=model)
            return current_run().ask(f"Check this: {task.input} {draft}", model=model)


        @register_to_factory(group="agent")
        def uses_client(task):
            messages = [{"role": "user", "content": task.input}]
            reply = current_run().client.chat.completions.create(model="large", messages=messages)
            return reply.choices[0].message.content
    ''',
    "program.py": """
        import json
        import os
        import sys
        from urllib.request import Request, urlopen

        body = {"model": "large", "messages": [{"role": "user", "content": sys.argv[1]}]}
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY')}"}
        request = Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
        print(json.load(urlopen(request))["choices"][0]["message"]["content"])
    """,
    "fixer.py": """
        from pathlib import Path

        Path("double.py").write_text("def double(number):\\n    return 2 * number\\n")
        Path("notes.txt").write_text("Multiplied by two.\\n")
        Path("stale.txt").unlink()
        print("Fixed.")
    """,
    "check.py": """
        import os
        import runpy

        assert runpy.run_path("double.py")["double"](2) == 4
        assert os.path.exists("notes.txt") and not os.path.exists("stale.txt")
    """,
    "datasets/capitals.csv": """
        id,input,expected,category
        pl,Capital of Poland?,Warsaw,europe
        NA,Capital of Namibia?,Windhoek,africa
        007,Capital of Colombia?,Bogotá,america
    """,
    "datasets/changing.csv": """
        id,input,expected
        pl,Capital of Poland?,Warsaw
        NA,Capital of Namibia?,Windhoek
        007,Capital of Colombia?,Bogotá
    """,
    "datasets/exam.csv": """
        id,input,A,B,C,expected
        pl,Capital of Poland?,Warsaw,Oslo,Lima,A
        NA,Capital of Namibia?,Rome,Windhoek,Quito,B
        007,Capital of Colombia?,Bern,Riga,Bogotá,C
    """,
    "datasets/doubles.csv": "id,input,expected\n"
    + "".join(f"d{n},Double {n},{2 * n}\n" for n in range(1, 31)),
    "datasets/bugs/double/description.md": "Make `double` right.\n",
    "datasets/bugs/double/workspace/double.py": "def double(number):\n    return number\n",
    "datasets/bugs/double/workspace/stale.txt": "Delete this.\n",
    "blueprints/judged.yaml": """
        description: Which model knows the capitals?
        agent: chat
        runtime: scripted
        dataset: capitals
        factors:
          dimensions:
            agent.model: {cheap: small, dear: large}
          baseline: {agent.model: cheap}
        evaluators: [exact_match]
        metrics: [task_success_rate, execution_time, cost]
        isolation: {process: shared}
        prices:
          small: {input: 100, output: 200}
          large: {input: 1000, output: 2000}
          judge: {input: 10, output: 20}
    """,
    "blueprints/tools.yaml": """
        agent: {id: chat, config: {model: small}}
        runtime: scripted
        dataset: {id: capitals, task_ids: [NA, "007"]}
        factors:
          dimensions:
            agent.tools: {none: [], capital: [capital]}
        evaluators: [includes]
    """,
    "blueprints/stopped.yaml": """
        agent: chat
        runtime: scripted
        dataset: doubles
        factors:
          dimensions:
            agent.model: [small, large]
        evaluators: [numeric]
        stop_early: best
    """,
    "blueprints/removed.yaml": """
        agent: {id: chat, config: {model: large}}
        runtime: scripted
        dataset: {id: capitals, task_ids: [pl, NA]}
        evaluators: [includes]
    """,
    "blueprints/lost.yaml": """
        agent: {id: multiple-choice, config: {model: large, shuffle: true}}
        runtime: scripted
        dataset: {id: exam, columns: {choices: [A, B, C]}}
        evaluators: [choice]
    """,
    "blueprints/undone-setup.yaml": """
        agent: asks_twice
        runtime: scripted
        dataset: {id: capitals, task_ids: [pl, "007"]}
        evaluators: [includes]
    """,
    "blueprints/undone-task.yaml": """
        agent: {id: chat, config: {model: large}}
        runtime: scripted
        dataset: changing
        evaluators: [includes]
    """,
    "blueprints/client.yaml": """
        agent: uses_client
        runtime: scripted
        dataset: {id: capitals, task_ids: [pl]}
        factors:
          dimensions:
            hints: [false, true]
        evaluators: [includes]
    """,
    "blueprints/program.yaml": """
        agent: {id: command, config: {command: ["{python}", "{project}/program.py", "{input}"]}}
        runtime: scripted
        dataset: {id: capitals, task_ids: [pl]}
        repetitions: 2
        evaluators: [includes]
    """,
    "blueprints/folder.yaml": """
        agent: {id: command, config: {command: ["{python}", "{project}/fixer.py"]}}
        dataset: bugs
        evaluators: [{id: command, config: {command: ["{python}", "{project}/check.py"]}}]
    """,
    "blueprints/loop.yaml": """
        factory_id: loop
        runtime: scripted
        factors:
          dimensions:
            model: [small, large]
        evaluators: [includes]
    """,
    "blueprints/killed.yaml": """
        agent: asks_twice
        runtime: scripted
        dataset: {id: capitals, task_ids: [NA]}
        evaluators: [includes]
    """,
}

LOOP = """
    from adgtk_nb import MetricTracker, ObservationWriter, RunResult, current_run

    run = current_run()
    tracker = MetricTracker("answers")
    tracker.register_metric("letters")
    ObservationWriter("loop", ["start"]).note("Two questions follow.")
    for country, city in [("Poland", "Warsaw"), ("Namibia", "Windhoek")]:
        question = f"Capital of {country}?"
        answer = run.ask(question, model=model)
        tracker.add_data("letters", len(answer))
        run.record(country, input=question, output=answer, expected=city, words=len(answer.split()))
    run.finish(RunResult(metrics={"questions": 2}, tags={"kind": "loop"}, verdict="pass"))
"""


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


@contextmanager
def undone_edit(path, old, new):
    original = path.read_bytes()
    edit(path, old, new)
    yield
    path.write_bytes(original)


def kill_during_second_request(root):
    (root / "requests.log").write_text("")
    command = [sys.executable, "-m", "adgtk_nb", "run", "killed"]
    runner = subprocess.Popen(command, cwd=root, env=os.environ | {"STALL": "Check this"})
    until(lambda: "Check this" in (root / "requests.log").read_text())
    runner.kill()
    runner.wait()
    time.sleep(3)  # for its kernel and its runtime to end


def make(root):
    for path, text in FILES.items():
        write(root, path, text.rstrip(" "))
    scenario(root, "loop", LOOP, parameters='model = "small"')
    lab = Project(root)
    os.environ["REFUSE"] = "Namibia"
    lab.run("lost")
    del os.environ["REFUSE"]
    for name in sorted(set(lab.blueprints) - {"lost", "killed"}):
        lab.run(name, workers=2)

    judge = "{id: judge, config: {rubric: It names the right city., model: judge}}"
    edit(root / "blueprints/judged.yaml", "[exact_match]", f"[includes, {judge}]")
    lab.regrade("judged")
    sample = lab.to_label("judged")
    words = {
        "It is Warsaw.": "pass",
        "It is Paris.": "fail",
        "It is Bogotá.": "fail",
        "It is Windhoek.": "skip",
    }
    lab.label("judged", sample.assign(label=sample["output"].map(words)))

    lab.remove(lab.runs("removed").query("task_id == 'NA'"))

    with undone_edit(root / "agents.py", "Check this:", "Think again:"):
        lab.run("undone-setup", resume=True)
    lab.run("undone-setup", resume=True)

    with undone_edit(root / "datasets/changing.csv", "Capital of Poland?", "Poland's capital?"):
        lab.run("undone-task", resume=True)
    edit(root / "datasets/changing.csv", "NA,Capital of Namibia?,Windhoek\n", "")
    lab.run("undone-task", resume=True)

    kill_during_second_request(root)


def copy_as_git_would(source, target):
    """Files only, without locks, logs and caches."""
    for path in source.rglob("*"):
        if path.is_file() and path.suffix not in (".lock", ".log", ".pyc") and "locks" not in path.parts:
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)


def columns(table):
    return {
        name: json.loads(column.to_json(orient="values", date_format="iso", date_unit="us"))
        for name, column in table.items()
    }


def tables(lab, name):
    """All that a project tells of an experiment: each table by its columns, as JSON data."""
    found = {kind: columns(getattr(lab, kind)(name)) for kind in ("runs", "items", "observations", "series")}
    run_ids = found["runs"]["run_id"]
    found["transcripts"] = {"messages": [list(lab.transcript(name, run_id)) for run_id in run_ids]}
    studied = lab.study({"experiments": [name]}).runs
    return found | {"study": columns(studied[["run_id", "task_id", "variant_id", "passed"]])}


if __name__ == "__main__":
    frozen = CASES / "format-1-705fd73"
    frozen.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder, "project"))
        copy_as_git_would(Path(folder, "project"), frozen)
        lab = Project(shutil.copytree(frozen, Path(folder, "copy")))
        stored = {name: tables(lab, name) for name in lab.blueprints}
    frozen.with_suffix(".json").write_text(json.dumps(stored, indent=1) + "\n")
