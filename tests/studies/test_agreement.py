"""What a study says once the user has labelled answers."""

import itertools
import re

import pytest
from labelled_runs import add_run, answer, filled, record
from recorded import Results, failure

from adgtk_nb import compare

CORRECTED = "corrected by your labels"


def study(lab, *experiments):
    return lab.study({"experiments": experiments or "styles"})


def label(lab, tasks, name="styles"):
    lab.label(name, filled(lab.to_label(name, tasks=tasks)))


def test_labels_reverse_a_finding_that_the_grader_made(empty):
    record(empty, tasks=200)
    assert "raised the pass rate by 40 points" in study(empty).finding
    label(empty, 80)
    labelled = study(empty)
    difference = compare(labelled.runs, by="style", labels="label")["difference"].item()
    assert difference == pytest.approx(-0.2, abs=0.08)
    assert f"lowered the pass rate by {-difference * 100:.0f} points" in labelled.sentences[0]
    assert f"{CORRECTED} on 80 tasks. The grader alone gives +40 points" in labelled.finding

    section = repr(labelled.agreement())
    assert "your labels on 160 answers to 80 tasks" in section
    assert re.search(r"brief \| 100(\.0)?% .* \| 1.00 \| 80 ", section)
    assert re.search(r"wordy \| 80% ", section)
    wrong = labelled.runs.query("passed == 1 and label == 0")
    assert f"differ on {len(wrong)} answers" in section
    assert re.search(rf"{wrong['output'].iloc[0]} \| pass \| fail", section)
    assert not re.search("human|hand|expert|annotator|reviewer|model-labelled", section + labelled.finding)


def test_labels_picked_by_hand_correct_nothing(empty):
    record(empty)
    passes = empty.runs("styles").query("passed == 1")
    empty.label("styles", filled(passes))
    picked = study(empty)
    assert CORRECTED not in picked.finding
    assert f"leave out {len(passes)} labels" in repr(picked.agreement())

    label(empty, 20)
    sampled = study(empty).finding
    (empty.root / "labels" / "styles.csv").unlink()
    label(empty, 20)
    assert study(empty).finding == sampled and f"{CORRECTED} on 20 tasks" in sampled


def test_a_label_counts_once_however_many_runs_gave_its_answer(empty):
    results = Results(empty.root)
    for task, style, repetition in itertools.product(range(14), ("brief", "wordy"), (1, 2)):
        add_run(results, task, style, repetition=repetition, output=f"wrong {task}", passed=True)
    label(empty, 12)
    empty.label("styles", filled(empty.runs("styles")))
    section = repr(study(empty).agreement())
    assert "12 answers to 12 tasks" in section and "leave out 2 labels" in section
    assert re.search(r"brief \| 0% .* \| 12 \|", section)
    assert "differ on 14 answers" in section
    assert section.count("| style=brief and style=wordy |") == section.count("| pass | fail |") == 14


def test_a_task_that_crashed_is_not_counted_as_labelled(empty):
    results = Results(empty.root)
    for task in range(24):
        add_run(results, task, "brief", **(failure("timeout") | {"output": None} if task % 2 else {}))
    label(empty, 24)
    assert f"{CORRECTED} on 12 tasks" in study(empty).finding


def test_labelling_may_stop_early_and_skip_a_few(empty):
    record(empty)
    sample = filled(empty.to_label("styles"))
    empty.label("styles", sample[:18])
    begun = study(empty)
    assert CORRECTED not in begun.finding
    assert "go on with Labeller" in repr(begun.agreement())
    empty.label("styles", sample[:60].drop(index=[25, 40]))
    assert f"{CORRECTED} on 30 tasks" in study(empty).finding


def test_labelling_only_the_easy_part_of_the_sample_corrects_nothing(empty):
    record(empty)
    empty.label("styles", filled(empty.to_label("styles")).query("not label"))
    assert CORRECTED not in study(empty).finding


def test_a_new_variant_is_not_corrected_by_the_answers_that_it_repeats(empty):
    results = record(empty)
    label(empty, 50)
    for task in range(60):  # it shares the right answers, and has wrong ones of its own
        add_run(results, task, "late", output=answer(task, "brief") if task % 5 < 2 else "wrong again")
    assert CORRECTED not in study(empty).finding
    empty.to_label("styles")
    assert CORRECTED not in study(empty).finding
    label(empty, 50)
    assert f"{CORRECTED} on 50 tasks" in study(empty).finding


def test_new_tasks_need_labels_of_their_own(empty):
    results = record(empty, tasks=30)
    label(empty, 30)
    for task in range(30, 90):
        for style in ("brief", "wordy"):
            add_run(results, task, style, output="wrong, as the new tasks are harder")
    assert CORRECTED not in study(empty).finding
    assert empty.runs("styles")["label"].count() == 60


def test_experiments_share_their_sample_and_each_needs_labels(empty):
    results = Results(empty.root)
    for task in range(60):
        for style in ("brief", "wordy"):
            add_run(results, task, style, experiment=style)
    label(empty, 30, "brief")
    half = study(empty, "brief", "wordy")
    assert CORRECTED not in half.finding
    assert "Labeller(lab, 'wordy')" in repr(half.agreement())
    label(empty, 30, "wordy")
    assert f"{CORRECTED} on 30 tasks" in study(empty, "brief", "wordy").finding


def test_with_a_judge_and_no_labels_one_line_says_how_to_check_it(empty):
    results = Results(empty.root)
    for name, by_model in (("judged", True), ("exact", False)):
        score = {"evaluator": name, "passed": True, "model_labelled": by_model}
        add_run(results, 0, "brief", experiment=name, gradings=[{"scores": [score]}])
    assert re.fullmatch(r".*the judge.*Labeller\(lab, 'judged'\)\.", repr(study(empty, "judged").agreement()))
    assert repr(study(empty, "exact").agreement()) == ""


def test_the_report_has_the_section_and_an_answer_stays_text(empty):
    add_run(record(empty, tasks=12), 2, "wordy", output="<script>wrong</script>")
    label(empty, 12)
    page = empty.report("styles").read_text(encoding="utf-8")
    assert CORRECTED in page and "The grader against your labels" in page
    assert "&lt;script&gt;wrong" in page and "<script>" not in page
