"""What a study finds. Only the tests named `test_wording_…` quote whole sentences."""

import itertools
import random
import re
from html import unescape

import pytest
from markdown_it import MarkdownIt
from matplotlib.colors import to_hex
from recorded import Results, failure
from support import write

from adgtk_nb import AdgtkError, Project, compare, plots, summarize, tasks_needed
from adgtk_nb.studies.differences import families
from adgtk_nb.studies.display_names import Scale


class Lab(Results):
    def arm(self, passes, tasks=20, experiment="exp", **keys):
        """One variant, which passes the first `passes` tasks."""
        for task in range(tasks):
            self.add(experiment, **{"task": f"t{task}", "passed": task < passes, **keys})

    def study(self, *experiments, **keys):
        return Project(self.root).study({"name": "s", "experiments": list(experiments or ["exp"]), **keys})


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Its plots are made but not turned into pixels, which would take most of a test's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    return Lab(tmp_path)


def leading(study):
    return families(study.analysis)[0][0]


def change(difference):
    """The values before, the values after, and the difference."""
    return *difference.before.values(), *difference.after.values(), round(difference.estimate.value, 6)


def sections(study):
    return [study, study.comparison(), study.exclusions(), study.disagreements(), study.configurations()]


def says(text, *parts):
    """Whether the text has these parts in this order. A number does not match within a longer one."""
    return re.search(".*".join(rf"(?<!\d){re.escape(part)}(?!\d)" for part in parts), str(text), re.DOTALL)


def tables(section):
    """Each table of a section as a list of rows, and each row as a mapping from its columns' titles."""
    found = []
    for text in re.findall(r"(?:^\|.*\n?)+", repr(section), re.MULTILINE):
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
        found.append([dict(zip(header, row, strict=True)) for row in rows])
    return found


def test_wording_of_a_difference_which_is_that_of_compare(lab):
    lab.arm(2, factors={"knowledge": False}, baseline=True)
    lab.arm(14, factors={"knowledge": True})
    study = lab.study()
    row = compare(study.runs, "passed", by="knowledge").iloc[0]
    assert study.finding == (
        "Changing knowledge from off to on raised the pass rate by 60 points (from 10% to 70%), "
        f"with a 95% interval of {row.ci_low * 100:.0f} to {row.ci_high * 100:.0f} points. "
        "This rests on 40 runs on 20 tasks."
    )
    assert study.notes == []
    assert "on is higher on 12, and knowledge=off on 0. Of the rest, 2 always passed" in repr(
        study.disagreements()
    )


def test_wording_of_no_difference_and_of_a_note(lab):
    lab.arm(10, factors={"prompt": "a"})
    lab.arm(13, factors={"prompt": "b"})
    study = lab.study("exp", "absent")
    assert study.finding.startswith(
        "No difference shown in the pass rate for prompt=b against prompt=a (65% against 50%)"
    )
    assert study.notes == ["There are no results for 'absent'; check the name, or run the blueprint."]


def test_a_fall_is_reported_as_a_fall_from_the_studys_baseline(lab):
    lab.arm(2, factors={"knowledge": False}, baseline=True)
    lab.arm(14, factors={"knowledge": True})
    study = lab.study(baseline="on")
    assert change(leading(study)) == ("on", "off", -0.6)
    assert re.search(r"on to off lowered .* by 60 points .* of \d\d to \d\d", study.sentences[0])


def test_no_difference_comes_with_the_tasks_that_would_show_one(lab):
    lab.arm(10, factors={"prompt": "a"})
    lab.arm(13, factors={"prompt": "b"})
    study = lab.study()
    assert leading(study).means == (0.5, 0.65) and not leading(study).is_claimed
    told = int(re.search(r"(\d+) tasks would detect .* 10 points", study.finding)[1])
    with pytest.warns(UserWarning, match="plan for") as caught:
        tasks_needed(study.runs, "passed", 0.1, by="prompt")
    assert 0 <= told - int(str(caught[0].message).split()[-1]) < 10


def test_a_handful_of_tasks_is_no_basis_for_a_number_of_tasks(lab):
    lab.arm(1, tasks=3, factors={"prompt": "a"})
    lab.arm(2, tasks=3, factors={"prompt": "b"})
    finding = lab.study().finding
    assert says(finding, "3 tasks", "add tasks") and "would detect" not in finding


def test_a_difference_that_falls_to_holms_correction_is_not_claimed(lab):
    for prompt, passes in {"a": 7, "b": 12, "c": 7, "d": 8}.items():
        lab.arm(passes, factors={"prompt": prompt})
    study = lab.study()
    assert change(leading(study)) == ("a", "b", 0.25) and leading(study).estimate.p_value < 0.05
    assert not leading(study).is_claimed
    assert says(study.sentences[0], "No difference", "3 alternatives", "prompt=a")


def test_many_variants_are_counted_and_only_the_largest_differences_are_reported(lab):
    for depth, passes in {1: 10, 2: 0, 10: 10, 20: 11, 100: 20, 200: 19}.items():
        lab.arm(passes, factors={"depth": depth})
    study = lab.study()
    assert change(leading(study)) == ("1", "100", 0.5) and says(study.sentences[0], "1 to 100 raised")
    assert says(study.finding, "5 alternatives", "depth=1", "higher for 2", "lower for 1")
    assert study.finding.count("Changing") == 2


def test_a_full_matrix_is_reported_by_factor_with_its_interaction(lab):
    for (model, knowledge), passes in {("a", 0): 4, ("a", 1): 4, ("b", 0): 4, ("b", 1): 36}.items():
        lab.arm(passes, tasks=40, factors={"model": model, "knowledge": bool(knowledge)})
    study = lab.study()
    assert {change(*family) for family in families(study.analysis)} == {("off", "on", 0.4), ("a", "b", 0.4)}
    assert says(study.finding, "depends on another", "(model × knowledge)")


def test_a_full_matrix_says_how_large_what_it_does_not_show_could_be(lab):
    for model in "abc":
        for knowledge in (False, True):
            lab.arm(38 * knowledge, tasks=40, factors={"model": model, "knowledge": knowledge})
    finding = lab.study().finding
    assert says(finding, "0% to 95%", "averaged over model")
    assert says(finding, "2 alternatives", "model=a", "−7 to 7 points")


def test_the_answers_shown_first_are_those_that_break_the_pattern(lab):
    for task in range(30):
        for depth in (1, 2, 3):
            odd = (task, depth) == (27, 3)
            lab.add(
                task=f"t{task}", factors={"depth": depth}, passed=depth > 1 and not odd, output="odd" * odd
            )
    rows = re.findall(r"^\| .*% \|$", repr(lab.study().disagreements()), re.MULTILINE)
    assert rows[:2] == ["| t27 | 2 |  | 100% |", "|  | 3 | odd | 0% |"]


def test_the_report_says_what_software_ran(lab):
    git = {"commit": "0123456789abcdef", "dirty": True}
    lab.add(environment={"python": "3.12.1", "packages": {"adgtk-nb": "0.1.0"}, "git": git})
    assert says(lab.study().configurations(), "Python 3.12.1", "adgtk-nb 0.1.0", "0123456789 with edits")


def test_one_factor_at_a_time_names_only_what_changed(lab):
    lab.arm(2, factors={"depth": 1, "tone": "plain"}, baseline=True)
    lab.arm(18, factors={"depth": 1, "tone": "curt"})
    lab.arm(2, factors={"depth": 2, "tone": "plain"})
    study = lab.study()
    assert change(leading(study)) == ("plain", "curt", 0.8)
    assert says(study.sentences[0], "tone", "raised", "80 points") and "depth" not in study.sentences[0]


def test_experiments_are_compared_in_the_studys_order_and_then_their_variants(lab):
    lab.arm(1, experiment="old", factors={"depth": 1})
    lab.arm(16, experiment="new", factors={"depth": 1}, tags={"x": "y"})
    lab.arm(20, experiment="new", factors={"depth": 2})
    study = lab.study("old", "new", "absent")
    assert change(leading(study)) == ("old", "new", 0.75)
    assert says(study.sentences[0], "75 points higher", "'new'", "'old'")
    assert "90%" not in study.finding  # both variants' mean is not what was paired
    assert study.runs["experiment_name"].unique().tolist() == ["old", "new"]
    text = repr(study.comparison())
    assert "## Variants of new" in text and "This rests on" not in text
    (note,) = study.notes
    assert says(note, "no results", "'absent'")


def test_an_experiment_is_not_named_by_a_factor_that_it_lacks(lab):
    lab.arm(20, experiment="plain")
    lab.arm(2, experiment="model", factors={"depth": 1})
    study = lab.study("plain", "model", by=["experiment", "depth"])
    assert says(study.finding, "lower for ('model', depth=1)", "for 'plain' ")


def test_levels_keep_the_blueprints_order(lab):
    sizes = ["small", "base", "large"]
    for size in sorted(sizes):
        lab.arm(1, tasks=2, factors={"size": size}, blueprint={"factors": {"dimensions": {"size": sizes}}})
    assert re.findall(r"^\| (small|base|large) ", repr(lab.study().comparison()), re.MULTILINE) == sizes


def test_errors_are_shown_beside_the_rate_and_not_in_it(lab):
    lab.arm(2, tasks=6)
    for task in ("x", "y"):
        lab.add(task=task, **failure("infrastructure_error", "connection refused"))
    study = lab.study()
    assert study.analysis.means[0].value == pytest.approx(1 / 3)
    assert says(study.finding, "2 of 8", "not count")
    (by_variant,), (by_cause,) = tables(study.exclusions())
    assert list(by_variant.values()) == ["exp", "2 of 8"]
    assert by_cause == {"Cause": "RuntimeError: connection refused", "Runs": "7 and 8", "Count": "2"}


def test_crashes_behind_a_low_rate_are_reported_in_the_finding(lab):
    lab.arm(0, tasks=3, **failure("scenario_error"))
    lab.add(task="x", **failure("cancelled"))
    study = lab.study()
    assert "The fails include 3 crashed" in study.finding
    assert says(study.exclusions(), "4 runs", "1 left out", "3 counted")


def test_unverified_runs_give_no_finding(lab):
    lab.arm(5, factors={"knowledge": True}, verification="unverified")
    study = lab.study()
    assert study.finding.startswith("No run counts (20 unverified).")
    assert says(study.exclusions(), "verified 0", "20")


def test_only_the_latest_setup_is_used_and_the_changed_pin_is_named(lab):
    lab.arm(0, factors={"depth": 1})
    lab.arm(0, factors={"depth": 2})
    lab.arm(20, factors={"depth": 2}, setup_hash="sha256:new", setup={"scenario:score": "sha256:new"})
    study = lab.study()
    assert summarize(study.runs, by="depth")["mean"].tolist() == [0, 1]
    assert says(study.notes[0], "setup changed", "depth=2 in exp (scenario:score)", "20 earlier runs")
    assert says(study.notes[1], "different versions", "scenario:score")


def test_a_variant_in_two_experiments_has_a_latest_setup_in_each(lab):
    lab.arm(1, experiment="a")
    lab.arm(1, experiment="b", setup_hash="sha256:other")
    assert len(lab.study("a", "b").runs) == 40


def test_runs_of_an_edited_blueprint_are_not_pooled(lab):
    lab.arm(0, blueprint={"init_config": {"depth": 1}})
    lab.arm(20, variant_id="v-new", config_hash="sha256:new", blueprint={"init_config": {"depth": 2}})
    study = lab.study()
    assert study.analysis.means[0].value == 1 and len(study.runs) == 20
    (note,) = study.notes
    assert says(note, "setup changed", "of exp (init_config.depth)", "20 earlier runs")


def test_an_edited_named_value_is_a_changed_setup_of_its_variant_alone(lab):
    def blueprint(text):
        return {"factors": {"dimensions": {"prompt": {"long": "Explain.", "terse": text}}}}

    lab.arm(5, factors={"prompt": "long"}, blueprint=blueprint("Be brief."))
    lab.arm(0, factors={"prompt": "terse"}, blueprint=blueprint("Be brief."))
    edited = {"variant_id": "v-new", "config_hash": "sha256:new", "blueprint": blueprint("One word.")}
    lab.arm(20, factors={"prompt": "terse"}, **edited)
    study = lab.study(by=["prompt"])
    assert leading(study).means == (0.25, 1)
    (note,) = study.notes
    assert says(note, "of prompt=terse", "(factors.dimensions.prompt.terse)")
    assert says(study.configurations(), "at run 1", "Be brief", "after edits", "run 60", "One word")


def test_a_variant_left_behind_by_an_edit_is_noted(lab):
    for depth, tokens in ((1, 16), (2, 64)):
        lab.arm(
            5, factors={"depth": depth}, blueprint={"agent": {"id": "chat", "config": {"max_tokens": tokens}}}
        )
    (note,) = lab.study().notes
    assert says(note, "different versions", "agent.config.max_tokens")


def test_adgtk_runs_of_an_edited_blueprint_stay_as_variants(lab):
    for depth, passes in ((1, 0), (2, 20)):
        theirs = {"variant_id": None, "setup_hash": None, "seed": depth, "blueprint": {}}
        lab.arm(passes, config_snapshot={"init_config": {"depth": depth}}, **theirs)
    study = lab.study()
    assert len(study.runs) == 40 and says(study.notes[0], "settings of exp", "changed")


def test_only_the_latest_version_of_an_edited_task_is_used(lab):
    for depth in (1, 2):
        lab.arm(0, tasks=3, factors={"depth": depth}, task_hash="sha256:old")
    lab.add(task="t0", factors={"depth": 2}, task_hash="sha256:new", repetition=2)
    study = lab.study()
    assert study.runs.query("task_id == 't0'")["run_id"].tolist() == ["7"]
    (note,) = study.notes
    assert says(note, "edited", "exp: t0.", "2 earlier runs")


def test_two_datasets_that_share_their_ids_are_not_paired(lab):
    for name in "ab":
        lab.arm(5, experiment=name, task_hash=f"sha256:{name}")
    study = lab.study("a", "b")
    assert leading(study).on_other_tasks
    assert says(study.notes[0], "one id", "not paired", "t0, t1")


def test_both_pass_rates_are_reported_when_a_run_was_lost(lab):
    lab.arm(2, factors={"knowledge": False}, baseline=True)
    lab.arm(16, tasks=19, factors={"knowledge": True})
    assert says(lab.study().finding, "not on the same", "10% for knowledge=off", "84% for knowledge=on")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"timestamp_start": "2026-03-09T12:00:00+00:00"}, ["different days", "model=a on 2026-03"]),
        ({"grading_hash": "sha256:fixed"}, ["not all graded alike"]),
        ({"observed": {"model": "a"}}, ["same model, a,", "a and b"]),
    ],
)
def test_what_could_pose_as_an_effect_is_noted(lab, keys, words):
    same = {"task_hash": "sha256:1", "grading_hash": "sha256:1", "tasks": 2}
    lab.arm(1, factors={"model": "a"}, observed={"model": "a"}, **same)
    lab.arm(1, factors={"model": "b"}, **same | keys)
    (note,) = lab.study().notes
    assert says(note, *words)


def test_a_damaged_manifest_is_noted_by_its_place_in_the_project(lab):
    lab.arm(1, tasks=2)
    lab.add().write_text("{")
    with pytest.warns(UserWarning, match="skipped"):
        (note,) = lab.study().notes
    assert says(note, "damaged", ": results/3.exp/conclusion/run.manifest.json")


def test_verdicts_are_called_model_labelled_when_the_last_grading_was(lab):
    judged, exact = ({"scores": [{"model_labelled": by_model}]} for by_model in (True, False))
    lab.arm(1, experiment="judged", gradings=[exact, judged])
    lab.arm(1, experiment="exact", gradings=[judged, exact])
    assert lab.study("judged").finding.endswith("The verdicts are model-labelled.")
    assert "model-labelled" not in "".join(map(repr, sections(lab.study("exact"))))


def test_items_that_a_judge_graded_are_called_model_labelled(lab):
    items = [{"task_id": name, "passed": True, "model_labelled": True} for name in "pq"]
    lab.add(task=None, passed=None, items=items)
    assert lab.study().finding.endswith("The verdicts are model-labelled.")


def test_recorded_items_are_paired_and_a_broken_loop_is_not_a_task(lab):
    for prompt, passes in (("a", 5), ("b", 25)):
        items = [{"task_id": f"{task:03}", "passed": task < passes} for task in range(40)]
        lab.add(task=None, passed=None, factors={"prompt": prompt}, items=items)
    lab.add(task=None, factors={"prompt": "b"}, repetition=2, **failure("scenario_error"))
    study = lab.study()
    assert change(leading(study)) == ("a", "b", 0.5) and not leading(study).on_other_tasks
    assert len(study.items) == 80
    (note,) = study.notes
    assert says(note, "1 run stopped", "missing")


def test_metrics_that_cannot_be_compared_are_noted_and_not_fatal(lab):
    for task, value in enumerate([1.0, "I"]):
        lab.add(task=str(task), result_metrics={"mixed": value}, run_metrics={"total_tokens": 5})
    study = lab.study(metrics=["total_token", "mixed", "task_success_rate"])
    assert study.analysis.metric == "passed"
    assert "did you mean 'total_tokens'?" in study.notes[0]
    assert "1.0 in run 1" in study.notes[1]
    assert "'I' in run 2" in lab.study().notes[0]


def test_a_declared_unit_and_direction_are_reported(lab):
    declared = {"energy": {"unit": "joules", "direction": "lower_is_better"}}
    for task in range(6):
        for depth in (1, 2):
            metrics = {"energy": 10.0 * depth + depth * (task % 2)}
            lab.add(
                task=str(task), factors={"depth": depth}, result_metrics=metrics, declared_metrics=declared
            )
    finding = lab.study(metrics=["energy"]).finding
    assert "raised energy by 10.5 joules" in finding
    assert "For energy, lower is better." in finding


@pytest.mark.parametrize(
    ("keys", "message"), [({"by": "dept"}, "did you mean 'depth'"), ({"baseline": 3}, "not a level")]
)
def test_a_wrong_by_or_baseline_is_refused_before_anything_is_written(lab, keys, message):
    for depth in (1, 2):
        lab.arm(1, tasks=2, factors={"depth": depth})
    with pytest.raises(AdgtkError, match=f"study 's': .*{message}"):
        lab.study(**keys).report()
    assert not (lab.root / "study-results").exists()


def test_users_text_stays_text_in_html_and_markdown(tmp_path):
    lab = Lab(tmp_path)  # with real pictures
    text = "<script>x</script> | $x$ *b* [l](u) `c`"
    for value, passes in ((text, 0), ("plain", 2)):
        keys = {
            "output": text,
            "result_metrics": {text: passes},
            "blueprint": {"description": f"```\n{text}"},
        }
        lab.arm(passes, tasks=2, factors={text: value}, **keys)
    lab.add(task=text, factors={text: "plain"}, **failure("timeout", text))
    for section in sections(lab.study(description=text, tags=[text])):
        for html in (
            section._repr_html_(),
            MarkdownIt("commonmark").enable("table").render(section._repr_markdown_()),
        ):
            assert not re.search("<(script|em|a)[ >]", html)
            assert text in unescape(html)
        assert "mathjax_ignore" in section._repr_html_()


@pytest.mark.parametrize("text", ["1. Does it help?", "12) why", "- a", "+ a", "---", "+5 points", "1.5 s"])
def test_a_description_starts_no_list_in_markdown(tmp_path, text):
    lab = Lab(tmp_path)
    lab.arm(1, tasks=2)
    markdown = sections(lab.study(description=text))[0]._repr_markdown_()
    assert f"<p>{text}</p>" in MarkdownIt("commonmark").render(markdown)
    assert (text in markdown) == (text in ("+5 points", "1.5 s"))  # a number needs no escape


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


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(it, marks=pytest.mark.slow) for it in range(2, 12))])
def test_any_mix_of_runs_gives_every_section(tmp_path, seed):
    lab = Lab(tmp_path)  # with real pictures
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
    study = lab.study("a", "b", "c", by=pick([[], [], ["experiment", "variant"], ["verdict"]]))
    text = "\n".join(map(repr, sections(study)))
    assert "What was run" in text
    assert not re.search(r"\b(nan|inf)\b|<NA>", text)


def graded(*evaluators):
    return [{"evaluators": [one], "scores": []} for one in evaluators]


def test_after_a_regrade_the_report_names_the_evaluator_that_gave_the_verdicts(lab):
    judge = {"id": "judge", "config": {"model": "m"}}
    lab.arm(5, gradings=graded("includes", judge), blueprint={"evaluators": ["includes"]})
    study = lab.study()
    assert says(study.finding, "passed if", "model judges", "regrade of 20")
    assert "id: judge" in repr(study.configurations()) and "includes" not in repr(study.configurations())
    assert study.notes == []


@pytest.mark.parametrize(
    ("text", "warned"), [("[{id: includes}]", False), ("[exact_match]", True), ("[", False)]
)
def test_a_blueprint_whose_evaluators_have_changed_since_is_noted(lab, text, warned):
    lab.arm(1, tasks=2, gradings=graded("includes"))
    write(lab.root, "blueprints/exp.yaml", f"agent: chat\nevaluators: {text}\n")
    assert ["now has other evaluators (exact_match)" in note for note in lab.study().notes] == [True] * warned


def test_runs_that_different_evaluators_graded_are_noted(lab):
    lab.arm(1, tasks=2, gradings=graded("includes"))
    lab.add(task="new", gradings=graded("exact_match"))
    (note,) = lab.study().notes
    assert says(note, "different evaluators", "2 by includes", "1 by exact_match")


@pytest.mark.parametrize("as_items", [False, True])
def test_tasks_are_shown_by_their_questions_and_those_that_always_failed_are_named(lab, as_items):
    for depth in (1, 2):
        tasks = [("t-607cd62667f8", "Capital?", "Paris", depth == 2), ("own", "Sum <b>?", 0, False)]
        if as_items:
            items = [dict(zip(("task_id", "input", "expected", "passed"), it, strict=True)) for it in tasks]
            lab.add(task=None, passed=None, factors={"depth": depth}, items=items)
        for task, question, expected, passed in [] if as_items else tasks:
            keys = {"task_input": question, "task_expected": expected, "passed": passed}
            lab.add(task=task, factors={"depth": depth}, **keys)
    study = lab.study()
    split, failed = unescape(repr(study.disagreements())).split("## Tasks that always failed")
    assert "| Capital? | Paris | 2 |" in split and "| own: Sum <b>? | 0 |" in failed
    assert "<b>" not in study.disagreements()._repr_html_()
    ticks = plots.heatmap(study.analysis.table).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["Capital?", "own"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "typo", [{"setup_hash": "sha256:typo"}, {"variant_id": "v-typo", "config_hash": "typo"}]
)
def test_a_setup_that_never_gave_a_result_is_no_warning_and_displaces_nothing(lab, order, typo):
    lab.arm(2, factors={"depth": 1})
    for keys in [{}, typo | failure("infrastructure_error") | {"task_hash": "sha256:other"}][::order]:
        lab.arm(18, factors={"depth": 2}, baseline=True, **keys)
    study = lab.study()
    assert change(leading(study)) == ("2", "1", -0.8) and study.notes == []
    assert says(study.exclusions(), "20 runs", "other setups")


def test_identical_repetitions_are_reported_once_and_the_largest_effect_leads(lab):
    for a, b, repetition in itertools.product((1, 2), (1, 2), range(3)):
        metrics = {"score": a / 100 + b / 10, "rows": 123.1}
        lab.add(
            task=None, passed=None, repetition=repetition, factors={"a": a, "b": b}, result_metrics=metrics
        )
    study = lab.study()
    text = "\n".join(map(repr, sections(study)))
    assert change(leading(study)) == ("1", "2", 0.1)
    assert says(
        study._repr_markdown_(), "**The average score", "0.215 against 0.115", "differed by +0.1", "**"
    )
    assert says(text, "highest was 0.22", "(a=2, b=2)", "lowest 0.11", "(a=1, b=1)", "overstate")
    assert text.count("interval") == text.count("current_run().seed") == 1
    assert "rows was 123 throughout" in text
    assert not re.search(r"add repetitions|inconclusive|could be chance|\de−", text)
    assert "interval" not in plots.estimates(study.runs, "score").get_xlabel()


def test_one_crash_does_not_turn_a_study_of_metrics_into_one_of_passes(lab):
    for score in (1, 2, 3):
        lab.add(task=None, passed=None, repetition=score, result_metrics={"score": score})
    lab.add(task=None, repetition=4, **failure("scenario_error"))
    assert lab.study().analysis.metric == "metric_score"


def test_a_notebook_that_records_nothing_is_told_how_to(lab):
    lab.add(task=None, passed=None)
    assert re.match(r"No verdict and no metric .* run time\. .*finish\(RunResult", lab.study().finding)
    assert "No verdict" not in lab.study(metrics=["duration_seconds"]).finding


@pytest.mark.parametrize("answered", [0, 2])
def test_many_errors_lead_the_finding_with_their_cause(lab, answered):
    for depth, task in itertools.product((1, 2), range(6)):
        keys = {} if task < answered else failure("evaluation_error", "no clear verdict")
        lab.add(task=str(task), factors={"depth": depth}, run_metrics={"total_tokens": 5}, **keys)
    finding = lab.study().finding
    assert re.match(f"{12 - 2 * answered} of 12 runs .* evaluation errors", finding)
    assert "no clear verdict" in finding and not re.search("add tasks|tokens", finding)


def test_when_nothing_passed_the_evaluator_is_suspected(lab):
    for depth in (1, 2):
        lab.arm(0, factors={"depth": depth})
    study = lab.study()
    assert "would detect" not in study.finding
    assert "check the evaluator" in study.sentences[0]


def test_timeouts_that_drop_out_as_unverified_are_in_the_finding(lab):
    lab.arm(8, tasks=8, factors={"plugin": False}, verification="verified")
    lab.arm(6, tasks=6, factors={"plugin": True}, verification="verified")
    for task in ("t6", "t7"):
        lab.add(task=task, factors={"plugin": True}, verification="unverified", **failure("timeout"))
    finding = lab.study().finding
    assert says(finding, "2 of 8 for plugin=on", "as fails", "100% for plugin=off", "75% for plugin=on")


def test_the_line_on_another_metric_covers_each_of_three_prompts(lab):
    for prompt in "abc":
        lab.arm(5, factors={"prompt": prompt}, run_metrics={"total_tokens": ord(prompt)})
    assert re.search(r"\*\*Tokens.*prompt=c.*prompt=b", repr(lab.study().comparison()))


def test_answers_that_were_cut_off_are_noted_but_not_a_judges(lab):
    for component in ("chat", "judge"):
        turn = {"kind": "agent_turn", "finish_reason": "length", "tags": [f"component:{component}"]}
        lab.add(task=component, passed=False, observations=[turn | {"fault": "cut off"}])
    (note,) = lab.study().notes
    assert says(note, "1 of 2 runs", "cut off")


def test_a_notebook_that_got_another_kernel_is_noted(lab):
    for requested, note in {"conda": "kernel 'conda' is not installed", "python3": "not forked"}.items():
        lab.add(
            task=requested, environment={"kernel": {"name": "python3", "requested": requested, "note": note}}
        )
    (note,) = lab.study().notes
    assert note.startswith("In 1 run") and "kernel 'conda' is not installed" in note


def test_the_tables_give_a_variant_its_latest_labels_and_have_one_baseline(lab):
    lab.add(factors={"prompt": "gone"}, baseline=True)
    lab.add(factors={"prompt": "old"}, variant_id="v-1")
    lab.add(factors={"prompt": "new"}, variant_id="v-1", baseline=True, repetition=2)
    runs = Project(lab.root).runs()
    assert runs["factor_prompt"].tolist() == ["gone", "new", "new"]
    assert runs["baseline"].tolist() == [False, True, True]


def lose(lab, tasks, outcome="infrastructure_error", **keys):
    for task in tasks:
        lab.add(task=f"t{task}", **failure(outcome), **keys)


@pytest.mark.parametrize("outcome", ["infrastructure_error", "evaluation_error", "cancelled"])
@pytest.mark.parametrize(("n_lost", "claimed"), [(2, True), (16, False)])
def test_a_difference_is_claimed_only_if_it_stands_with_lost_runs_as_fails(lab, outcome, n_lost, claimed):
    for task in range(40):
        lab.add(task=f"t{task}", passed=task % 2 == 0, factors={"model": "steady"}, baseline=True)
    lab.arm(40, tasks=40 - n_lost, factors={"model": "flaky"})
    lose(lab, range(40 - n_lost, 40), outcome, factors={"model": "flaky"})
    study = lab.study()
    assert leading(study).estimate.is_significant and leading(study).is_claimed == claimed
    assert ("depends on the lost runs" in study.sentences[0]) != claimed
    assert ("depends on lost runs" in repr(study.comparison())) != claimed
    (colour,) = plots.differences(study.runs).collections[-1].get_facecolor()
    assert (to_hex(colour) == "#0072b2") == claimed


def test_a_score_that_rests_on_crashes_with_no_value_is_not_claimed(lab):
    for task, model in itertools.product(range(30), "ab"):
        score = {"f1": 0.5 + task / 100 + (model == "b") * (0.03 + task % 3 / 100)}
        keys = failure("timeout") if model == "b" and task > 20 else {"result_metrics": score}
        lab.add(task=f"t{task}", passed=None, factors={"model": model}, **keys)
    difference = leading(lab.study())
    assert difference.estimate.is_significant and not difference.is_claimed


def test_each_fault_of_a_prompt_is_counted_by_variant(lab):
    for model, faults in {"a": ["too long", "too long", "empty"], "b": ["filtered", "refused", None]}.items():
        for task, fault in enumerate(faults):
            turn = {"kind": "agent_turn", "fault": fault, "tags": []}
            lab.add(task=f"t{task}", factors={"model": model}, passed=not fault, observations=[turn])
    a, b = tables(lab.study().exclusions())[0]
    assert list(a) == ["Variant", "Empty", "Filtered", "Refused", "Too long"]
    assert list(a.values()) == ["model=a", "1 of 3", "0 of 3", "0 of 3", "2 of 3"]
    assert list(b.values()) == ["model=b", "0 of 3", "1 of 3", "1 of 3", "0 of 3"]


def test_retried_runs_and_removed_tasks_are_counted(lab):
    lab.arm(2, tasks=3, retried=True)
    lab.add(task="broken", passed=False, set_aside="removed")
    study = lab.study()
    assert "3 runs had failed before" in study.finding and len(study.runs) == 3
    (note,) = study.notes
    assert says(note, "left the dataset", "exp: broken.", "1 run")


def test_a_variant_whose_runs_all_crashed_shows_their_number(lab):
    lab.arm(3, tasks=5, factors={"depth": 1})
    lose(lab, range(5), "scenario_error", factors={"depth": 2})
    _, crashed = tables(lab.study().comparison())[0]
    assert crashed["Errors"] == "5"


@pytest.mark.parametrize("echo", ["sk-proj-Zq7", "Zq7x****9fQe", "key=Zq7xK29fQe81LmNo0pRs4…"])
def test_no_part_of_a_key_that_an_error_echoed_is_in_the_report(lab, echo):
    message = f"no access to claude-3-5-sonnet-20241022 with {echo}"
    lab.arm(0, tasks=2, verdict_note=message, **failure("infrastructure_error", message))
    study = lab.study()
    text = "".join(map(repr, sections(study))) + study.runs.to_csv()
    assert "Zq7" not in text and "claude-3-5-sonnet-20241022" in text


def test_runs_with_no_verdict_lead_with_their_first_metric_within_its_bounds(lab):
    for task, f1 in enumerate([1, 1, 1, 0.4]):
        keys = {"result_metrics": {"f1": f1, "recall": 0.5}, "declared_metrics": {"f1": {"bounded": True}}}
        lab.add(task=f"t{task}", passed=None, run_metrics={"total_tokens": 9}, **keys)
    for listed in ([], ["task_success_rate", "f1"]):
        found = lab.study(metrics=listed).analysis
        assert (found.metric, found.means[0].high) == ("metric_f1", 1)
    assert lab.study(metrics=["recall", "f1"]).analysis.metric == "metric_recall"


def test_an_optional_judge_has_its_own_line_and_no_part_in_the_verdict(lab):
    evaluators = ["includes", {"id": "judge", "name": "strict", "required": False}]
    for task in range(4):
        scores = [
            {"evaluator": "includes", "passed": True},
            {"evaluator": "strict", "passed": task == 0, "model_labelled": True},
        ]
        metrics = {"turns": task + 1, "tool_calls": task}
        lab.add(task=f"t{task}", gradings=[{"evaluators": evaluators, "scores": scores}], run_metrics=metrics)
    study = lab.study()
    assert says(study.sentences[-1], "passed if it contains", "scores from strict", "model-labelled")
    assert not re.search("judges|verdicts", study.sentences[-1])
    lines = dict(re.findall(r"^\*\*(.*)\.\*\* (.*)", repr(study.comparison()), re.MULTILINE))
    assert list(lines) == ["Pass rate by strict", "Turns", "Tool calls"]
    assert "was 25%" in lines["Pass rate by strict"]
    assert "tool calls was 1.5" in lines["Tool calls"]
    assert "uncorrected" in repr(study.comparison())


def test_categories_have_the_differences_of_compare_within(lab):
    for task, model in itertools.product(range(60), "ab"):
        category = ["algebra", "geometry", None][task // 20]
        passed = task % 4 == 0 or (model, category) == ("b", "geometry")
        lab.add(task=f"t{task}", factors={"model": model}, task_category=category, passed=passed)
    study = lab.study()
    section = study.comparison()
    row = compare(study.runs, within="task_category").set_index("task_category").loc["geometry"]
    assert "clear in geometry." in repr(section)
    (shown,) = (it for it in tables(section)[-1] if (it["Category"], it["model"]) == ("geometry", "b"))
    assert shown["Pass rate"] == "100% (84 to 100)"
    assert shown["Difference, in points"] == f"+75 ({row.ci_low * 100:.0f} to {row.ci_high * 100:.0f})"


def test_long_names_that_differ_in_the_middle_get_distinct_labels_and_a_key(lab):
    names = [f"{'x' * 50}{number}{'y' * 50}" for number in range(3)]
    names += [f"org/A-Very-Long-Model-Name-{size}B-Instruct-quantised-q4" for size in (7, 14, 72)]
    for experiment, own in (("a", names[:3]), ("b", names[3:])):
        for place, name in enumerate(own):
            lab.arm(10 * place, experiment=experiment, factors={"model": name})
        study = lab.study(experiment)
        labels = [level["factor_model"] for level in study.analysis.labels]
        assert len(set(labels)) == 3 and max(map(len, labels)) < 50
        key = tables(study.comparison())[1]
        assert {row["Full name"] for row in key} == set(own)
    assert set(labels) == {"7B", "14B", "72B"}


@pytest.mark.parametrize("margin", [None, 0.05])
@pytest.mark.parametrize(
    ("keys", "caution"),
    [({"task_hash": "sha256:other"}, "ran on different tasks"), ({"factors": {"k": 2}}, "also differ in k")],
)
def test_the_first_sentence_says_what_else_sets_two_experiments_apart(lab, keys, caution, margin):
    same = {"task_hash": "sha256:1", "factors": {"k": 1}}
    lab.arm(2, experiment="a", **same)
    lab.arm(18, experiment="b", **same | keys)
    assert caution in lab.study("a", "b", margin=margin).sentences[0]


@pytest.mark.parametrize(
    ("passes", "conclusion"), [(200, "better"), (151, "no worse"), (148, "undecided"), (100, "worse")]
)
def test_with_a_margin_the_finding_leads_with_the_conclusion(lab, passes, conclusion):
    lab.arm(150, tasks=200, factors={"model": "a"})
    lab.arm(passes, tasks=200, factors={"model": "b"})
    study = lab.study(margin=0.02)
    assert list(study.analysis.conclusions.values()) == [conclusion]
    words = "cannot yet tell" if conclusion == "undecided" else f"model=b is {conclusion}"
    assert words in study.sentences[0]
    assert [row["Conclusion"] for row in tables(study.comparison())[0]] == ["", conclusion]


def test_labels_correct_the_finding_and_the_graders_own_figure_stands_beside_it(lab):
    for task, model in itertools.product(range(100), "ab"):
        right = task % 2 == 0  # for both, but the grader passes all of b's answers
        output = f"{model}: {'right' if right else 'wrong'}"
        lab.add(task=f"t{task}", factors={"model": model}, passed=right or model == "b", output=output)
    assert leading(lab.study()).is_claimed
    sample = Project(lab.root).to_label("exp", tasks=40)
    Project(lab.root).label("exp", sample.assign(label=sample["output"].str.endswith("right")))
    study = lab.study()
    corrected = compare(study.runs, labels="label").iloc[0]
    assert leading(study).estimate.value == corrected.difference and not leading(study).is_claimed
    assert says(study.sentences[1], "40 tasks", "grader alone", "+50 points")
    assert "not on the same tasks" not in study.finding and "False passes" in repr(study.agreement())


def test_a_plot_marks_the_variant_that_an_edit_has_replaced(lab):
    for prompt, variant in (("long", "v-1"), ("terse", "v-2"), ("terse", "v-3")):
        lab.arm(1, tasks=2, factors={"prompt": prompt}, variant_id=variant)
    ticks = plots.estimates(Project(lab.root).runs()).get_yticklabels()
    assert [it.get_text() for it in ticks] == ["long · v-1", "terse · v-2 (out of date)", "terse · v-3"]
