"""What a study says once the user has labelled answers."""

import re

import pytest
from labelled_runs import add_run, answer, filled, record
from recorded import Results

from adgtk_nb import compare

CORRECTED = "corrected by your labels"


def study(lab, *experiments):
    return lab.study({"experiments": experiments or "styles"})


def label(lab, tasks, name="styles"):
    lab.label(name, filled(lab.to_label(name, tasks=tasks)))


def test_labels_reverse_a_finding_that_the_grader_made(empty):
    record(empty, tasks=120)
    assert "40 points higher for style=wordy" in study(empty).finding
    label(empty, 80)
    labelled = study(empty)
    difference = compare(labelled.runs, by="style", labels="label")["difference"].item()
    assert difference == pytest.approx(-0.2, abs=0.08)
    assert f"{-difference * 100:.0f} points lower" in labelled.sentences[0] and CORRECTED in labelled.finding

    section = repr(labelled.agreement())
    assert re.search(r"brief \| 40% .* \| 100(\.0)?% .* \| 1.00 \| 80 ", section)
    assert re.search(r"wordy \| 80% ", section)
    wrong = labelled.runs.query("passed == 1 and label == 0")
    assert f"differ on {len(wrong)} runs" in section
    assert re.search(rf"{wrong['output'].iloc[0]} \| pass \| fail", section)
    assert not re.search("human|hand|expert|annotator|reviewer|model-labelled", section + labelled.finding)


def test_labels_picked_by_hand_correct_nothing(empty):
    record(empty, tasks=30)
    passes = empty.runs("styles").query("passed == 1")
    empty.label("styles", filled(passes))
    picked = study(empty)
    assert CORRECTED not in picked.finding

    label(empty, 12)
    sampled = study(empty).finding
    (empty.root / "labels" / "styles.csv").unlink()
    label(empty, 12)
    assert study(empty).finding == sampled and CORRECTED in sampled


def test_labelling_may_stop_early_and_skip_a_few(empty):
    record(empty, tasks=40)
    sample = filled(empty.to_label("styles"))
    empty.label("styles", sample[:18])
    begun = study(empty)
    assert CORRECTED not in begun.finding
    assert "needs labels on 10 tasks" in repr(begun.agreement())
    empty.label("styles", sample[:60].drop(index=[25, 40]))
    assert CORRECTED in study(empty).finding


def test_labelling_only_the_easy_part_of_the_sample_corrects_nothing(empty):
    record(empty, tasks=30)
    empty.label("styles", filled(empty.to_label("styles")).query("not label"))
    assert CORRECTED not in study(empty).finding


def test_a_new_variant_is_not_corrected_by_the_answers_that_it_repeats(empty):
    results = record(empty, tasks=15)
    label(empty, 12)
    for task in range(15):  # it shares the right answers, and has wrong ones of its own
        add_run(results, task, "late", output=answer(task, "brief") if task % 5 < 2 else "wrong again")
    assert CORRECTED not in study(empty).finding
    empty.to_label("styles")
    assert CORRECTED not in study(empty).finding
    label(empty, 12)
    assert CORRECTED in study(empty).finding


def test_new_tasks_need_labels_of_their_own(empty):
    results = record(empty, tasks=12)
    label(empty, 12)
    for task in range(12, 36):
        for style in ("brief", "wordy"):
            add_run(results, task, style, output="wrong, as the new tasks are harder")
    assert CORRECTED not in study(empty).finding
    assert empty.runs("styles")["label"].count() == 24


def test_experiments_share_their_sample_and_each_needs_labels(empty):
    results = Results(empty.root)
    for task in range(20):
        for style in ("brief", "wordy"):
            add_run(results, task, style, experiment=style)
    label(empty, 12, "brief")
    half = study(empty, "brief", "wordy")
    assert CORRECTED not in half.finding
    label(empty, 12, "wordy")
    assert CORRECTED in study(empty, "brief", "wordy").finding


def test_an_answer_stays_text_in_the_section(empty):
    add_run(record(empty, tasks=12), 2, "wordy", output="<script>wrong</script>")
    label(empty, 12)
    page = study(empty).agreement()._repr_html_()
    assert "The grader against your labels" in page
    assert "&lt;script&gt;wrong" in page and "<script>" not in page
