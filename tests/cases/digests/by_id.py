"""Blueprints that name everything by its id, as a file would."""

URL = "http://127.0.0.1:9/v1"
EXAM = {"id": "exam", "columns": {"input": "Question", "choices": list("ABCD"), "expected": "Answer"}}
SUMS = {"id": "sums", "columns": {"input": "question", "expected": "answer"}, "expected_pattern": "#### (.+)"}
PROGRAM = ["{python}", "{project}/program.py", "{input}"]


def part(factory_id, /, **config):
    return {"id": factory_id, "config": config}


def nested(factory_id, **arguments):
    return {"factory_id": factory_id, "init_config": arguments}


def solve(agent, vary=None, **keys):
    factors = {"factors": {"dimensions": vary}} if vary else {}
    return {"agent": agent, "dataset": "capitals"} | factors | keys


def chat(**config):
    return part("chat", model="m", **config)


def graded(*evaluators, **keys):
    return solve(chat(), evaluators=list(evaluators), runtime={"base_url": URL}, **keys)


def scenario(factory_id, vary=None, **arguments):
    return nested(factory_id, **arguments) | ({"factors": {"dimensions": vary}} if vary else {})


def strategy(name, **keys):
    dimensions = {"depth": [1, 2, 3], "style": None, "careful": None}
    return {"factory_id": "score", "factors": {"dimensions": dimensions, "strategy": name, **keys}}


BLUEPRINTS = {
    "from-a-file": "from-a-file",
    "noop": {"agent": "noop"},
    "reference": solve("reference", evaluators=["exact_match"]),
    "agent-task-named": solve("noop", factory_id="agent-task"),
    "chat": solve(chat()),
    "chat-defaults": solve(
        chat(prompt="{input}", send_seed=True, max_turns=10, shots=0, tools=[], system=None)
    ),
    "chat-everything": solve(
        chat(
            system="On {category}.",
            prompt="{id} {country} {{x}}: {input}",
            temperature=0,
            top_p=1,
            max_tokens=16,
            stop=["\n"],
            extra_body={"reasoning_effort": "low"},
            base_url=URL,
        ),
        seed=7,
        repetitions=2,
        timeout_seconds=30,
        retries=2,
    ),
    "chat-text-values": solve(chat(temperature="0.5", max_tokens="8", send_seed="off", stop=["END"])),
    "chat-messages": solve(chat(system="Be brief.", prompt="Q: {input}"), dataset="dialogues"),
    "chat-nested-field": solve(chat(prompt="{meta.source}: {input}"), dataset=SUMS),
    "chat-models": solve("chat", {"agent.model": ["small", "large"]}, type="model_comparison"),
    "chat-tools": solve(chat(tools=["lookup", "sum-up"], max_turns=3)),
    "chat-tools-factor": solve(chat(), {"agent.tools": {"none": [], "lookup": ["lookup"]}}),
    "chat-shots": solve(chat(shots=2, shots_from="capitals", system="Be brief."), seed=3),
    "chat-shots-factor": solve(chat(shots_from="sums"), {"agent.shots": [2, 0, 1]}, dataset=SUMS),
    "chat-shots-keys": solve(chat(shots=1, shots_from=SUMS)),
    "choices": solve(part("multiple-choice", model="m"), dataset=EXAM, evaluators=["choice"]),
    "choices-defaults": solve(part("multiple-choice", model="m", shuffle=False, shots=0), dataset=EXAM),
    "choices-shuffled": solve(
        part("multiple-choice", model="m", shuffle=True, shots=2, shots_from="exam"), dataset=EXAM, seed=5
    ),
    "choices-factors": solve(
        part("multiple-choice", model="m"),
        {
            "agent.shuffle": None,
            "agent.prompt": {"short": "{input}\n{choices}", "first": "{choices} {choices[0]}"},
        },
        dataset=EXAM,
    ),
    "command": solve(part("command", command=PROGRAM)),
    "command-everything": solve(
        part("command", command=PROGRAM, env={"MODEL": "{model}"}, model="m"), runtime="external"
    ),
    "command-keeps-workspace": solve(part("command", command=PROGRAM), isolation={"keep_workspace": True}),
    "agents": solve(None, {"agent": ["noop", "mirror", chat(top_p=0.5), "careful", part("loud", mark="?")]}),
    "agents-named": solve(part("chat", model="small"), {"agent": {"raw": "chat", "mine": "careful"}}),
    "text-evaluators": graded("exact_match", "includes", "regex"),
    "text-evaluators-defaults": graded(
        part("exact_match", ignore_case=False, ignore_punctuation=False),
        part("includes", ignore_case=True, whole_words=False),
        part("regex", ignore_case=False),
    ),
    "text-evaluators-set": graded(
        part("exact_match", ignore_case=True),
        part("includes", whole_words=True) | {"name": "whole", "required": False},
        part("regex", pattern=r"Answer: (\w+)", group=1),
    ),
    "numeric": graded("numeric", dataset=SUMS),
    "numeric-defaults": graded(part("numeric", tolerance=0, relative_tolerance=0), dataset=SUMS),
    "numeric-set": graded(part("numeric", tolerance=1, relative_tolerance=0.01), dataset=SUMS),
    "math": graded("math", dataset=SUMS),
    "judge": graded(part("judge", rubric="It names {expected}.", model="j")),
    "judge-defaults": graded(part("judge", rubric="It names {expected}.", model="j", temperature=0)),
    "judge-set": graded(
        part("judge", rubric="Right?", model="j", temperature=None, max_tokens=9, base_url=URL)
    ),
    "command-evaluator": graded(part("command", command=PROGRAM, timeout_seconds=5)),
    "folder-pytest": solve("reference", dataset="bugs", evaluators=["pytest"]),
    "folder-answer-file": graded(part("pytest", answer_file="double.py", timeout_seconds=20), dataset="bugs"),
    "registered-evaluators": graded("short", "overlap"),
    "registered-evaluators-set": graded(part("short", most=5), part("overlap", threshold=1, tone="warm")),
    "described-evaluators": graded("words", part("tiny", most=4), metrics=["share", "execution_time"]),
    "prices-and-limits": graded(
        "includes", prices={"m": {"input": 1, "output": 2}}, limits={"max_cost": 3}, reuse=["chat"]
    ),
    "stop-early": solve(chat(), {"agent.top_p": [0.5, 1]}, evaluators=["includes"], stop_early="best"),
    "dataset-filters": solve(
        chat(), dataset={"id": "capitals", "categories": ["europe"], "difficulties": "hard"}
    ),
    "dataset-ids": solve(chat(), dataset={"id": "capitals", "task_ids": ["007", "NA"]}),
    "dataset-sample": solve(chat(), dataset={"id": "capitals", "sample": 2}, seed=11),
    "inputs": solve("noop", inputs=["data/words.txt", "data/more"]),
    "isolation": solve("mirror", isolation={"process": "run", "kernel": "cold"}),
    "described-agent": solve("careful"),
    "described-agent-defaults": solve(part("careful", model="small", style="Briefly", top_k=5)),
    "described-agent-factors": solve("careful", {"agent.model": None, "agent.top_k": [5, 9]}),
    "described-adapters": solve(None, {"who": ["plain-chat", "twice", "script"]}),
    "described-open-parameters": solve(part("plain-chat", temperature=1, send_seed=True)),
    "registered-class": solve("mirror", {"agent.ignore_case": None, "agent.times": [1, 2, "3"]}),
    "registered-function": solve("loud", {"agent.mark": ["!", "?"], "agent.weight": [1, 2.5]}),
    "typed": solve("typed"),
    "typed-defaults": solve(
        part(
            "typed",
            file="data/words.txt",
            tone="curt",
            span=[1, 2],
            mode="fast",
            rate=1,
            limit=None,
            kinds=[],
            untyped=[1, 2],
            flag="off",
        )
    ),
    "typed-set": solve(
        part(
            "typed",
            file="data/more/words.txt",
            tone="warm",
            span=["3", 4],
            mode="slow",
            rate=2,
            limit="7",
            weights={"b": 1, "a": 0.5},
            kinds=["y", "x"],
            window={"width": 4},
            untyped={"k": [None]},
            flag="on",
        )
    ),
    "typed-factors": solve(
        "typed", {"agent.tone": None, "agent.span": [[1, 2], [2, 1]], "agent.file": ["a/b"]}
    ),
    "runtime-in-place": solve(chat(), runtime={"base_url": URL, "max_concurrency": 2}),
    "runtime-external": solve(chat(), runtime="external"),
    "runtime-managed": solve(chat(), runtime="managed"),
    "runtime-managed-defaults": solve(
        chat(), runtime={"id": "managed", "mode": "runtime", "lifecycle": "managed"}
    ),
    "runtime-router": solve(
        chat(), runtime={"id": "managed", "mode": "router", "lifecycle": "external", "base_url": URL}
    ),
    "runtime-direct": solve(chat(), runtime={"id": "managed", "mode": "direct"}),
    "runtimes": solve(chat(), {"runtime": ["managed", "external", None]}),
    "plugin-managed": solve(chat(), {"knowledge": ["off", "on"]}, runtime="managed"),
    "plugin-external": solve(chat(), {"knowledge": None}, runtime="external"),
    "dimensions": solve(chat(), {"threads": None, "verbose": None, "heat": [1]}),
    "class-scenario": scenario("pipeline", step="cutter"),
    "class-scenario-defaults": scenario(
        "pipeline", step=nested("cutter", size=2), depth=1, tone="curt", out=None
    ),
    "class-scenario-set": scenario(
        "pipeline", {"deep": [1, 2], "tone": None}, step=nested("padder"), out="a/b"
    ),
    "nested-deep": scenario(
        "pipeline",
        step=nested("cutter", size="3", inner=nested("padder", fill="+")),
        extras=[nested("cutter")],
    ),
    "nested-class": scenario("pipeline", step={"factory_id": "cutter", "factory_init": False}),
    "nested-parameter-factor": scenario("pipeline", {"step.size": [2, 3]}, step={"factory_id": "cutter"}),
    "nested-component-factor": scenario("pipeline", {"step": ["cutter", nested("padder", fill="+")]}),
    "notebook": scenario("score"),
    "notebook-defaults": scenario("score", depth=1, rate=0.5, style="plain", careful=False, names=["a"]),
    "notebook-set": scenario(
        "score", depth="4", rate=2, careful="yes", names=["b", "c"], anything={"k": 1.5}
    ),
    "notebook-with-agent": solve(chat(), factory_id="score", evaluators=["includes"], inputs=["data"]),
    "notebook-shared": solve("mirror", factory_id="loads-once", isolation={"process": "shared"}),
    "notebook-without-parameters": scenario("bare"),
    "one-factor-at-a-time": strategy("one_factor_at_a_time", baseline={"depth": 2}),
    "selected-factors": strategy("selected_factors", selected=["style"]),
    "pairwise": strategy("pairwise", exclude=[{"depth": 3, "careful": True}]),
    "custom-matrix": strategy(
        "custom_matrix", combinations=[{"depth": 3}, {"style": "fancy", "careful": True}]
    ),
}
