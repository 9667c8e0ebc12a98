"""What a study finds, checked by its data and key facts."""

import random
import re
from html import unescape

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from recorded import Results, failure
from support import write

from adgtk_nb import AdgtkError, Project, compare, plots
from adgtk_nb.blueprint.schema.task import Task
from adgtk_nb.stats.stopping_rule import in_stopping_order
from adgtk_nb.studies.display_names import Scale, short_labels


class Lab(Results):
    def arm(self, passes, tasks=20, experiment="exp", **keys):
        """One variant, which passes the first `passes` tasks."""
        for task in range(tasks):
            self.add(experiment, **{"task": f"t{task}", "passed": task < passes, **keys})

    def study(self, *experiments, **keys):
        return Project(self.root).study({"name": "s", "experiments": list(experiments or ["exp"]), **keys})


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Its reports' pictures stay empty, since they would take most of a test's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("matplotlib.figure.Figure.subplots", lambda *_: None)
    for name in plots.__all__:
        monkeypatch.setattr(plots, name, lambda *_, **__: None)
    return Lab(tmp_path)


def sections(study):
    return [study, study.comparison(), study.exclusions(), study.disagreements(), study.configurations()]


def test_the_finding_is_the_difference_that_compare_gives(lab):
    lab.arm(2, factors={"knowledge": False}, baseline=True)
    lab.arm(14, factors={"knowledge": True})
    study = lab.study()
    row = compare(study.runs, "passed", by="knowledge").iloc[0]
    interval = f"(95% interval {row.ci_low * 100:.0f} to {row.ci_high * 100:.0f})"
    assert study.sentences == [
        f"The pass rate was 60 points higher for knowledge=on than for knowledge=off {interval}.",
        "It was 10% for knowledge=off and 70% for knowledge=on.",
        "This rests on 40 runs on 20 tasks.",
    ]
    assert study.notes == [] and "| on | 70% (" in study._repr_markdown_()
    assert (
        f"60 points lower for knowledge=off than for knowledge=on {interval}"
        in lab.study(baseline="on").finding
    )


def test_a_difference_that_falls_to_the_correction_is_not_claimed(lab):
    for prompt, passes in enumerate([7, 12, 7, 7, 7, 7]):
        lab.arm(passes, factors={"prompt": prompt})
    assert re.match("No difference shown.*prompt=1 against prompt=0.*could be chance", lab.study().finding)


def test_of_many_variants_those_clearly_worse_than_the_best_are_named_first(lab):
    for model, passes in {"a": 20, "b": 13, "c": 27, "d": 24}.items():
        lab.arm(passes, tasks=40, factors={"model": model})
    study = lab.study()
    assert re.fullmatch(r".*model=c has the best .* Clearly worse: model=b\b.*", study.sentences[0])
    assert study.sentences[1] == "Not clearly behind it: model=d."


def test_further_differences_are_told_with_their_direction(tmp_path):
    passes = {"a": 20, "b": 0, "c": 36, "d": 8}
    frame = pd.DataFrame(
        {"task_id": task, "model": model, "passed": task < passes[model]}
        for model in passes
        for task in range(40)
    )
    finding = Project(tmp_path).study(frame, by="model").finding
    assert (
        "higher than the baseline: model=c. Clearly lower than the baseline: model=b and model=d." in finding
    )


def test_the_variant_with_the_fewest_turns_is_the_best(lab):
    for model, turns in {"a": 5, "b": 1, "c": 9}.items():
        for task in range(10):
            lab.add(task=f"t{task}", factors={"model": model}, run_metrics={"turns": turns + task % turns})
    assert "model=b has the best average turns" in lab.study(metrics="turns").finding


def test_a_full_matrix_is_reported_by_factor_with_its_interaction(lab):
    for (model, tools), passes in {("a", 0): 5, ("a", 1): 5, ("b", 0): 5, ("b", 1): 35}.items():
        lab.arm(passes, tasks=40, factors={"model": model, "tools": tools})
    study = lab.study()
    assert re.search("38 points higher for model=b than for model=a.*averaged over", study.sentences[0])
    assert "(model × tools)" in study.finding and "| +75 (" in repr(study.comparison())


def test_experiments_are_compared_in_the_studys_order(lab):
    lab.arm(2, experiment="a")
    lab.arm(14, experiment="z")
    assert "60 points lower for 'a' than for 'z'" in lab.study("z", "a").finding
    assert "60 points higher for 'z' than for 'a'" in lab.study("z", "a", baseline="a").finding


def test_experiments_that_share_a_control_are_compared_by_their_variants(lab):
    for experiment, rival, passes in (("first", "weak", 2), ("second", "strong", 18)):
        lab.arm(6, experiment=experiment, factors={"model": "old"}, baseline=True)
        lab.arm(passes, experiment=experiment, factors={"model": rival})
    assert re.search("60 points higher for .*strong than for .*old", lab.study("first", "second").finding)


def benchmark(lab, name, passes, **keys):
    """Its ids are those of every other benchmark."""
    for task in range(20):
        texts = {"task_hash": f"{name}{task}", "task_input": f"{name}?", "output": f"{name}!"}
        lab.add(name, task=f"t{task}", passed=task < passes, **texts, **keys)


def test_the_same_variants_on_different_tasks_open_with_a_leaderboard(lab):
    for name, small, large in (("law", 2, 14), ("sums", 10, 20)):
        benchmark(lab, name, small, factors={"model": "small"})
        benchmark(lab, name, large, factors={"model": "large"})
    study = lab.study("law", "sums")
    assert study.leaderboard.data["average"].to_dict() == pytest.approx({"large": 0.85, "small": 0.3})
    assert re.search("model=large has the best pass rate, 85%.*worse: model=small.* 40 tasks", study.finding)
    assert "| large | **70% (" in study._repr_markdown_() and "law" not in study.finding
    pairs = set(re.findall(r"(\w+)\? .* (\w+)&#33;", repr(study.disagreements())))
    assert pairs == {("law", "law"), ("sums", "sums")} or pairs == {("law", "law")}
    assert "\nmodel & law & sums & average" in study.leaderboard.to_latex()
    with pytest.raises(AdgtkError, match="needs runs of the same variants in several experiments"):
        lab.study("law").leaderboard.to_latex()


def test_one_benchmark_is_never_compared_with_another(lab):
    benchmark(lab, "law", 2)
    benchmark(lab, "sums", 18)
    assert lab.study("law", "sums").sentences[0] == "'sums' is not compared with 'law': no task in common."


def test_any_table_can_be_studied_by_its_tasks_clusters_and_slices(tmp_path):
    frame = pd.DataFrame(
        {
            "question_id": n,
            "passage": n // 8,
            "level": n % 2,
            "method": method,
            "correct": int(n // 8 < known),
        }
        for method, known in (("a", 2), ("b", 3))
        for n in range(48)
    )
    lab, keys = Project(tmp_path), {"by": "method", "metrics": ["correct"]}
    with pytest.raises(AdgtkError, match="question_id"):
        repr(lab.study(frame, **keys))
    assert "17 points higher for method=b" in lab.study(frame, task="question_id", **keys).finding
    clustered = lab.study(frame, task="question_id", cluster="passage", within="level", **keys)
    assert re.match("No difference shown.* 48 tasks in 6 clusters", clustered.finding)
    assert "| 1 | b | +17 (" in repr(clustered.comparison())
    with pytest.raises(AdgtkError, match="did you mean 'correct'"):
        repr(lab.study(frame, by="method", metrics="corect", task="question_id"))


@pytest.mark.parametrize(("n_lost", "claimed"), [(1, True), (25, False)])
def test_a_difference_is_claimed_only_if_it_stands_with_lost_runs_as_fails(lab, n_lost, claimed):
    lab.arm(20, tasks=60, factors={"model": "a"})
    for task in range(60):
        ending = failure("infrastructure_error", "no route") if task < n_lost else {}
        lab.add(task=f"t{task}", passed=task < 45, factors={"model": "b"}, **ending)
    study = lab.study()
    assert ("higher for model=b" in study.finding) == claimed != ("were lost" in study.finding)
    assert f"leaves out {n_lost} " in study.finding
    assert re.search(rf"model=b \| {n_lost} of 60.*no route", repr(study.exclusions()), re.DOTALL)


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"verification": "unverified"}, "No run counts"), ({"passed": False}, "Nothing passed")],
)
def test_runs_that_can_show_nothing_say_so(lab, keys, words):
    for model in "ab":
        lab.arm(9, factors={"model": model}, **keys)
    assert lab.study().finding.startswith(words)


def test_a_named_metric_leads_and_the_others_stay_but_not_their_margin(lab):
    for model, size in (("a", 1), ("b", 5)):
        for task in range(20):
            metrics = {"size": size + task % 3 * size, "word": "text"}
            lab.add(task=f"t{task}", factors={"model": model}, result_metrics=metrics)
    write(lab.root, "studies/gate.yaml", "{experiments: exp, margin: 0.3}")
    project = Project(lab.root)
    assert "margin of 30 points of pass rate, model=b: no worse" in project.study("gate").sentences[0]
    chosen = project.study("gate", metrics="size")
    assert chosen.metrics[:2] == ["size", "passed"] and "margin" not in chosen.finding
    assert chosen.finding.startswith("The average size was 7.8 higher")
    mistyped = lab.study(metrics=["sise", "word"], margin=2)
    assert "margin" not in mistyped.finding and "did you mean 'size'" in mistyped.notes[0]
    assert "not numeric" in mistyped.notes[1]


def test_runs_with_no_verdict_lead_with_their_first_metric_despite_a_crash(lab):
    lab.arm(0, passed=None, result_metrics={"loss": 2})
    lab.add(task="x", **failure("scenario_error"))
    assert lab.study().metrics[0] == "loss"


def test_recorded_items_are_paired_and_a_broken_loop_is_not_a_task(lab):
    for model, passes in (("a", 2), ("b", 14)):
        items = [{"task_id": f"t{n}", "passed": n < passes, "model_labelled": True} for n in range(20)]
        lab.add(task=None, passed=None, factors={"model": model}, items=items)
    lab.add(task=None, repetition=2, factors={"model": "b"}, **failure("timeout"))
    study = lab.study()
    assert re.search("60 points higher.* 40 items on 20 tasks.*model-labelled", study.finding)
    assert "missing, not failed" in study.notes[0]


@pytest.mark.parametrize(
    ("keys", "n_runs", "note"),
    [
        ({"setup_hash": "new", "setup": {"scenario:score": "new"}}, 6, "also differ in scenario:score"),
        ({"setup_hash": "new"}, 6, "leaves out 3 runs of exp from before an edit"),
        (
            {"task_hash": "new", "repetition": 2},
            3,
            "leaves out 6 runs of exp on tasks that have since been edited",
        ),
        ({"timestamp_start": "2026-04-02T12:00:00+00:00"}, 6, "different days"),
        ({"grading_hash": "new"}, 6, "not all graded alike"),
    ],
)
def test_what_changed_between_runs_is_noted_and_never_pooled(lab, keys, n_runs, note):
    first = {"task_hash": "old", "gradings": [{"scores": []}], "tasks": 3}
    for model in "ab":
        lab.arm(1, factors={"model": model}, **first)
    lab.arm(1, factors={"model": "b"}, execution_id="e-2", **first | keys)
    assert len(lab.study().runs) == n_runs and note in " ".join(lab.study().notes)


def test_a_study_with_no_results_says_so_and_has_empty_sections(lab):
    opening, *others = sections(lab.study("nothing"))
    assert "There are no results for 'nothing'" in opening._repr_markdown_()
    assert not any(map(repr, [*others, opening.agreement()]))


def test_a_mistyped_experiment_or_a_tables_file_is_refused_with_the_fix(lab):
    lab.add("gsm_8k")
    with pytest.raises(AdgtkError, match="no results for 'gsm8k'; check the name"):
        lab.study("gsm_8k", "gsm8k").leaderboard.to_latex()
    with pytest.raises(AdgtkError, match="pass the DataFrame"):
        Project(lab.root).study("x.csv", by="model")


@pytest.mark.parametrize("margin", [None, 0.1])
def test_a_variant_with_no_counted_run_is_not_told_as_compared(lab, margin):
    lab.arm(10, factors={"model": "small"}, baseline=True)
    lab.arm(11, factors={"model": "large"})
    lab.add(factors={"model": "lrage"}, **failure("infrastructure_error"))
    assert [sentence for sentence in lab.study(margin=margin).sentences if "lrage" in sentence] == [
        "model=lrage is not compared with model=small: this level has no usable run."
    ]


def test_a_column_has_one_precision(lab):
    lab.arm(2, tasks=200, factors={"model": "a"})
    lab.arm(78, tasks=200, factors={"model": "b"})
    study = lab.study()
    assert "| 1.0% (" in study._repr_markdown_() and "| 39.0% (32.5 to 45.9) |" in study._repr_markdown_()
    assert "It was 1.0% for model=a and 39.0% for model=b." in study.sentences


def test_the_finding_says_that_an_execution_was_interrupted(lab):
    lab.arm(1, tasks=2)
    lab.add(task="t2", **failure("cancelled"))
    assert "'exp' lacks 1 of its planned runs" in lab.study().finding


def test_the_finding_says_that_the_budget_is_spent_until_it_is_raised(empty, server):
    blueprint = {
        "agent": {"id": "chat", "config": {"model": "m"}},
        "runtime": {"base_url": server.url},
        "dataset": empty.save(pd.DataFrame({"input": list("abcd"), "expected": "yes"}), "d").stem,
        "evaluators": ["exact_match"],
        "prices": {"m": {"input": 1e6, "output": 1e6}},
    }
    assert len(empty.run(blueprint | {"limits": {"max_cost": 1}}, name="e")) == 1
    assert "'e' lacks 3 of its planned runs" in empty.study_of("e").finding
    empty.run(blueprint | {"limits": {"max_cost": 1e6}}, name="e")
    assert "lacks" not in empty.study_of("e").finding


def test_a_missing_experiment_and_a_damaged_run_are_noted(lab):
    lab.arm(1, tasks=2)
    lab.add().write_text("{")
    write(lab.root, "blueprints/absent.yaml", "")
    with pytest.warns(UserWarning, match="cannot be read"):
        missing, damaged = lab.study("exp", "absent").notes
    assert "'absent'" in missing and "results/3.exp" in damaged and str(lab.root) not in damaged


@pytest.mark.parametrize("keys", [{"by": "modle"}, {"baseline": "c"}, {"within": "nothing"}])
def test_a_wrong_key_is_refused_before_anything_is_written(lab, keys):
    for model in "ab":
        lab.arm(1, tasks=2, factors={"model": model})
    with pytest.raises(AdgtkError, match=next(iter(keys.values()))):
        lab.study(**keys).report()
    assert not (lab.root / "study-results").exists()


def test_the_report_has_the_software_and_the_evaluators_of_the_last_grading(lab):
    gradings = [{"evaluators": [name], "scores": []} for name in ("includes", "numeric")]
    lab.arm(1, tasks=2, environment={"python": "3.12.1"}, gradings=gradings)
    text = repr(lab.study().configurations())
    assert "Python 3.12.1" in text and "numeric" in text and "includes" not in text


def stopped(lab, stop_early, **models):
    """Each model is (the tasks that it passes of every ten, the tasks that it ran on)."""
    order, _ = in_stopping_order([Task(id=f"t{n}") for n in range(100)], 0)
    keys = {"blueprint": {"stop_early": stop_early}, "planned_tasks": 100}
    for model, (passes, tasks) in models.items():
        for rank, task in enumerate(order[:tasks]):
            lab.add(factors={"model": model}, task=task.id, passed=rank % 10 < passes, **keys)
    return lab.study()


def test_a_stopped_experiment_names_the_best_and_what_was_saved(lab):
    study = stopped(lab, "best", a=(1, 24), b=(6, 38), c=(9, 38))
    assert "model=c is the best" in study.sentences[0] and "saved 200 of 300 runs" in study.finding
    assert "| model=a | clearly worse than model=c | 24 | 76 |" in repr(study.comparison())
    assert re.search(r"Tasks \| Paired .*\| c \|.* 38 \| 24 \|", study._repr_markdown_(), re.DOTALL)


def test_a_variant_that_stopped_because_it_won_is_not_called_dropped(lab):
    text = repr(stopped(lab, "difference", a=(1, 24), b=(9, 24)).comparison())
    assert "| model=b | clearly better than model=a | 24 |" in text and "drop" not in text


def test_an_interrupted_experiment_saved_nothing_and_has_its_rules_margin(lab):
    study = stopped(lab, {"goal": "difference", "margin": 0.05}, a=(5, 27), b=(6, 26))
    assert "saved" not in study.finding and "margin of 5 points" in study.finding
    assert "resume to make them" in repr(study.comparison())


def test_a_shortened_name_keeps_the_part_that_differs():
    form = "hugging-quants/Meta-Llama-3.1-{}-Instruct-GPTQ-{}-dynamic-activations"
    parts = [("70B", "INT8"), ("8B", "INT8"), ("8B", "INT4")]
    labels = short_labels([*(form.format(*pair) for pair in parts), "phi", "x" * 99])
    assert max(map(len, labels.values())) <= 44 and labels["phi"] == "phi"
    assert "70B" in labels[form.format("70B", "INT8")]
    assert all(re.search(f"8B.*{bits}", labels[form.format("8B", bits)]) for bits in ("INT8", "INT4"))


def test_no_part_of_a_key_that_an_error_echoed_is_in_the_report(lab):
    message = "no access to claude-3-5-sonnet-20241022 with sk-ab***Zq7x"
    lab.arm(0, tasks=2, verdict_note=message, **failure("infrastructure_error", message))
    study = lab.study()
    text = "".join(map(repr, sections(study))) + study.runs.to_csv()
    assert "Zq7" not in text and "claude-3-5-sonnet-20241022" in text


def test_users_text_stays_text_in_html_and_markdown(lab):
    text = "<script>x</script> | $x$ *b* [l](u) `c`"
    for value, passes in ((text, 0), ("plain", 2)):
        keys = {
            "output": text,
            "result_metrics": {text: passes},
            "blueprint": {"description": f"```\n{text}"},
        }
        lab.arm(passes, tasks=2, factors={text: value}, **keys)
    lab.add(task=text, factors={text: "plain"}, **keys | failure("timeout", text))
    for section in sections(lab.study(description=text, tags=[text])):
        for html in (
            section._repr_html_(),
            MarkdownIt("commonmark").enable("table").render(section._repr_markdown_()),
        ):
            assert not re.search("<(script|em|a)[ >]", html)
            assert text in unescape(html)
        assert "mathjax_ignore" in section._repr_html_()


@pytest.mark.parametrize(
    ("scale", "value", "width", "text"),
    [
        (Scale("x", is_rate=True), 0.998, 0.1, "99.8%"),
        (Scale("x", is_rate=True), 0.003, 0.1, "0.3%"),
        (Scale("x", is_rate=True), 1, 0.1, "100%"),
        (Scale("x"), 1000.123, 0.2, "1,000.12"),
        (Scale("x"), 123456.7, 9000, "123,457"),
        (Scale("x"), -0.0, 1, "0.0"),
        (Scale("x"), 1.234e-12, 1e-13, "1.23e−12"),
    ],
)
def test_numbers_keep_the_digits_that_matter(scale, value, width, text):
    assert scale.value(value, width) == text


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 8))])
def test_any_mix_of_runs_gives_every_section(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    lab = Lab(tmp_path)
    pick = random.Random(seed).choice
    for experiment in "abc"[: pick([1, 1, 2, 3])]:
        factors = pick(
            [
                [{}],
                [{"k": k} for k in (2, None, "x")],
                [{"k": k, "b": b} for k in (1, 2) for b in (True, False)],
            ]
        )
        tasks, loops = pick([[None], ["007"], ["1", "2", "NA"]]), pick([False, False, True])
        for level, task, repetition in [
            (f, t, r) for f in factors for t in tasks for r in range(pick([1, 2]))
        ]:
            lab.add(
                experiment,
                factors=level,
                task=task,
                repetition=repetition,
                passed=pick([True, False, False, None]),
                result_metrics=pick([{}, {"m": 1.5}, {"m": None}, {"m": -4, "flag": True, "word": "w"}]),
                run_metrics={"total_tokens": pick([0, 7])},
                items=[{"task_id": name, "passed": pick([True, False, None])} for name in "pq" * loops],
                **pick([{}] * 8 + [failure("cancelled"), failure("timeout"), {"verification": "mismatch"}]),
            )
    study = lab.study(*lab.numbers, by=pick([[], [], ["experiment", "variant"], ["verdict"]]))
    text = "\n".join(map(repr, sections(study)))
    assert "What was run" in text
    assert not re.search(r"(?<!=)(\bnan\b|<NA>)|\binf\b", text)
