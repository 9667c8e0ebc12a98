"""Drawing the sample, storing labels, and reading them back from spreadsheets."""

import csv
import shutil

import openpyxl
import pandas as pd
import pytest
from labelled_runs import add_run, answer, filled, record
from recorded import Results, failure
from support import write
from widget_user import words

from adgtk_nb import AdgtkError, Blueprint, Labeller, Project, agreement, summarize
from adgtk_nb.blueprint.schema.digests import digest


@pytest.fixture
def results(empty):
    return record(empty, tasks=6)


def labels(lab, name="styles"):
    """Each labelled answer's text, and its label."""
    return lab.runs(name).dropna(subset="label").set_index("output")["label"].to_dict()


def truth(sample):
    return {text: float(text.startswith("right")) for text in sample["output"]}


def test_the_sample_has_every_variants_answer_and_no_sign_of_variant_or_verdict(empty):
    record(empty, tasks=30)
    sample = empty.to_label("styles", tasks=20)
    assert list(sample) == ["run_id", "input", "expected", "output", "label"]
    assert sample["label"].isna().all()
    runs = empty.runs("styles").set_index("run_id").loc[sample["run_id"]]
    assert runs.groupby("task_id")["factor_style"].nunique().tolist() == [2] * 20
    assert set(runs.drop_duplicates("task_id")["factor_style"]) == {"brief", "wordy"}  # either comes first
    assert sorted(set(runs["task_id"])) != sorted(f"t{task}" for task in range(20))
    assert list(runs["output"]) == list(sample["output"])
    assert "label" not in runs
    assert "style" not in (empty.root / "labels" / "styles.csv").read_text(encoding="utf-8")


def test_a_larger_sample_begins_with_the_smaller(empty):
    record(empty, tasks=30)
    small, large = empty.to_label("styles", tasks=5), empty.to_label("styles", tasks=1000)
    pd.testing.assert_frame_equal(small, large.head(10))
    assert len(large) == 60


@pytest.mark.parametrize("tasks", [0, 2.5, "50"])
def test_a_sample_size_is_a_whole_number(empty, results, tasks):
    with pytest.raises(AdgtkError, match="a number of tasks"):
        empty.to_label("styles", tasks=tasks)


def test_there_is_no_sample_without_answers(empty):
    Results(empty.root).add("silent")
    with pytest.raises(AdgtkError, match="nothing to label"):
        empty.to_label("silent")
    with pytest.raises(AdgtkError, match="did you mean 'silent'"):
        empty.to_label("silnet")


def test_a_label_can_be_changed_and_a_blank_erases_none(empty, results):
    sample = empty.to_label("styles", tasks=3)
    assert empty.label("styles", filled(sample)) == 6
    assert labels(empty) == truth(sample)
    assert empty.label("styles", sample) == 0
    assert labels(empty) == truth(sample)
    empty.label(
        "styles", filled(sample).head(1).assign(label=lambda sheet: ~sheet["label"]).set_index("run_id")
    )
    first = sample["output"][0]
    assert labels(empty) == truth(sample) | {first: 1 - truth(sample)[first]}


def test_a_new_sheet_shows_the_earlier_labels_and_adds_to_them(empty, results):
    empty.label("styles", empty.to_label("styles", tasks=2).assign(label=["yes", "no", "?", None]))
    before = labels(empty)
    sheet = empty.to_label("styles", tasks=3)
    assert sheet["label"].tolist() == ["pass", "fail", "skip", None, None, None]
    sheet.loc[3, "label"] = True
    assert empty.label("styles", sheet) == 3
    assert labels(empty) == before | {sheet["output"][3]: 1}


def test_a_label_belongs_to_the_text_of_an_answer_to_its_task(empty):
    results = record(empty, tasks=2)
    empty.label("styles", filled(empty.to_label("styles")))
    add_run(results, 0, "brief", output="right: but in new words")  # made again
    add_run(results, 1, "brief")  # made again, with the same answer
    add_run(results, 0, "copy", output=answer(0, "wordy"))
    add_run(results, 1, "copy", output=answer(0, "wordy"))  # that text, to another task
    found = empty.runs("styles").set_index(["task_id", "factor_style"])["label"]
    assert sorted(found.dropna().index) == [("t0", "copy"), ("t0", "wordy"), ("t1", "brief"), ("t1", "wordy")]
    add_run(results, 0, "brief")  # the first answer comes back
    assert labels(empty)[answer(0, "brief")] == 1


def test_a_sheet_still_counts_when_its_runs_were_made_again_meanwhile(empty):
    results = record(empty, tasks=2)
    sample = empty.to_label("styles")
    add_run(results, 0, "brief")
    add_run(results, 1, "brief", output="wrong: and new")
    assert empty.label("styles", filled(sample)) == 4
    assert set(labels(empty)) == set(sample["output"]) - {answer(1, "brief")}


@pytest.fixture
def shuffled(empty, server):
    """Its model always answers B, which is right under some orders of the choices."""
    server.reply = lambda body: "B"
    tasks = pd.DataFrame({"input": ["Purple?"], "expected": "B", "choices": [["fig", "plum", "leek"]]})
    agent = {"id": "multiple-choice", "config": {"model": "m", "shuffle": True}}
    keys = {"runtime": {"base_url": server.url}, "evaluators": ["choice"], "repetitions": 12}
    runs = empty.run(Blueprint(agent=agent, dataset=tasks, **keys), name="quiz")
    assert set(runs["passed"]) == {0, 1}
    return runs


def test_a_label_holds_only_for_runs_that_saw_the_same_order_of_choices(empty, shuffled):
    sample = empty.to_label("quiz")
    assert sample["input"].is_unique
    assert len(sample) > 1 and f"0 of {len(sample)} answers" in words(Labeller(empty, "quiz"))
    empty.label("quiz", sample.assign(label=sample["input"].str.contains("B. plum")))
    assert empty.runs("quiz")["label"].tolist() == shuffled["passed"].tolist()


def test_an_older_label_for_all_orders_holds_where_its_letter_was_right(empty, shuffled):
    answer_id = f"a-{digest([shuffled['task_id'][0], 'Purple?', 'B'])[-20:]}"
    header = "input,expected,output,label,sampled,answer_id"
    write(empty.root, "labels/quiz.csv", f"{header}\nPurple?,B,B,pass,yes,{answer_id}")
    assert empty.to_label("quiz").dropna()["expected"].unique().tolist() == ["B"]
    assert empty.runs("quiz")["label"].fillna(0).tolist() == shuffled["passed"].tolist()


def test_no_regrade_resume_or_edit_loses_a_label(empty, server):
    blueprint = f"""
        agent: {{id: chat, config: {{model: small}}}}
        runtime: {{base_url: "{server.url}"}}
        dataset: sums
        evaluators: [exact_match]
    """
    write(empty.root, "datasets/sums.csv", "id,input,expected\na,One and one?,2\nb,Two and two?,5\n")
    write(empty.root, "blueprints/sums.yaml", blueprint)
    empty.run("sums")
    sample = empty.to_label("sums")
    empty.label("sums", sample.assign(label=sample["input"].str.startswith("One")))

    def current():
        runs = empty.study({"experiments": "sums"}).runs
        return runs.dropna(subset="label").set_index("task_id")["label"].to_dict()

    write(empty.root, "blueprints/sums.yaml", blueprint.replace("exact_match", "includes"))
    empty.regrade("sums")
    assert current() == {"a": 1, "b": 0}
    write(
        empty.root, "datasets/sums.csv", "id,input,expected\na,One and one?,2\nb,Two and two?,4\nc,Six?,6\n"
    )
    assert len(empty.run("sums")) >= 3
    assert current() == {"a": 1, "b": 0}
    empty.to_label("sums")
    assert current() == {"a": 1, "b": 0}


@pytest.mark.parametrize(
    ("yes", "no", "blank", "delimiter", "encoding"),
    [
        ("yes", "no", "", ",", "utf-8"),
        ("TRUE", "FALSE", " ", ";", "utf-8-sig"),
        ("1", "0", "-", "\t", "utf-8"),
        ("1,0", "0,0", "n/a", ";", "utf-8-sig"),
        (" Pass", "FAIL ", "?", ",", "utf-8"),
    ],
)
def test_a_csv_file_is_read_as_people_save_it(empty, results, tmp_path, yes, no, blank, delimiter, encoding):
    sample = empty.to_label("styles", tasks=4)
    sheet = filled(sample).assign(label=lambda sheet: sheet["label"].map({True: yes, False: no}), note="mine")
    sheet.loc[0, "label"] = blank
    sheet = sheet.sort_values("output").rename(columns={"run_id": "Run ID", "label": "Label"})
    sheet.to_csv(tmp_path / "sheet.csv", sep=delimiter, encoding=encoding)
    assert empty.label("styles", tmp_path / "sheet.csv") == 7
    assert labels(empty) == truth(sample[1:])


@pytest.mark.parametrize(("yes", "no"), [(True, False), (1.0, 0.0), ("y", "n")])
def test_a_workbook_is_read_as_people_save_it(empty, results, yes, no):
    sample = empty.to_label("styles", tasks=4)
    sample.to_excel(path := empty.root / "to-label.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    for run_id, _, _, output, label in book.active.iter_rows(min_row=3):
        run_id.value, label.value = int(run_id.value), yes if output.value.startswith("right") else no
    book.active.insert_rows(1)
    book.active["A1"] = "My labels"
    book.save(path)
    assert empty.label("styles", "to-label.xlsx") == 7
    assert empty.label("styles", pd.read_excel(path, header=1)) == 7
    assert labels(empty) == truth(sample[1:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda sheet: sheet.assign(label=["yes", "maybe", "no", "no"]),
            "sheet.csv:3: 'maybe' is not a label",
        ),
        (lambda sheet: sheet.assign(label=0.5), "'0.5' is not a label"),
        (lambda sheet: sheet.assign(run_id=999), "sheet.csv:2: 'styles' has no run '999'"),
        (lambda sheet: sheet.assign(output="another experiment's"), "with this answer; use its own table"),
        (lambda sheet: sheet.assign(output=sheet["output"] + ", or not"), "use its own table"),
        (lambda sheet: sheet.drop(columns="label"), "needs the columns run_id and label"),
        (lambda sheet: sheet.drop(columns="run_id"), "run_id"),
        (
            lambda sheet: pd.concat([sheet, sheet.assign(label=~sheet["label"])]),
            "sheet.csv:6: an earlier row has the same answer",
        ),
    ],
)
def test_a_faulty_sheet_names_its_cause_and_stores_nothing(empty, results, tmp_path, change, message):
    change(filled(empty.to_label("styles", tasks=2))).to_csv(tmp_path / "sheet.csv", index=False)
    with pytest.raises(AdgtkError, match=message) as raised:
        empty.label("styles", tmp_path / "sheet.csv")
    assert "dataset." not in str(raised.value)
    assert "label" not in empty.runs("styles")


def test_what_is_no_table_is_refused(empty, results):
    with pytest.raises(AdgtkError, match="a DataFrame or the path"):
        empty.label("styles", [1, 0])
    with pytest.raises(AdgtkError, match=r"nowhere\.csv"):
        empty.label("styles", "nowhere.csv")


def test_a_models_text_is_never_a_formula_and_keeps_its_label(empty, tmp_path):
    texts = ["=1+1", '=HYPERLINK("a")', "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "a\r=1+1", "\x1b[0m=1", "-5"]
    texts += ["#N/A", "NA", "", "half \ud83d", 'a;b,"c"\nd', "1/2", "TRUE", "Kraków"]
    results = Results(empty.root)
    for task, text in enumerate(texts):
        add_run(results, task, "brief", output=text, task_input=text or "?", task_expected=[text, "b"])
    sheet = empty.to_label("styles").assign(label="yes")
    sheet.to_excel(tmp_path / "sheet.xlsx", index=False)
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    for name in ("sheet.xlsx", "sheet.csv"):
        assert empty.label("styles", tmp_path / name) == len(texts)
    assert empty.runs("styles")["label"].tolist() == [1] * len(texts)

    book = openpyxl.load_workbook(tmp_path / "sheet.xlsx")
    assert not [cell for row in book.active for cell in row if cell.data_type == "f"]
    for path in (tmp_path / "sheet.csv", empty.root / "labels" / "styles.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file))
        assert len(rows) == len(texts) + 1
        assert {cell for row in rows for cell in row if cell.strip().startswith((*"=+-@",))} == {"-5"}


def test_the_stored_file_may_be_edited_in_a_spreadsheet(empty, results):
    sample = empty.to_label("styles", tasks=4)
    path = empty.root / "labels" / "styles.csv"
    blank = pd.read_csv(path)
    edited = filled(blank).assign(note="checked twice")
    pd.concat([edited, blank]).to_csv(path, sep=";", index=False)  # as when git keeps both sides
    empty.to_label("styles", tasks=6)
    assert labels(empty) == truth(sample)
    assert pd.read_csv(path)["note"].count() == 8


@pytest.mark.parametrize(
    ("column", "value", "message"), [("label", "unsure", "not a label"), ("answer_id", "", "no answer_id")]
)
def test_a_damaged_file_is_named_and_never_replaced(empty, results, column, value, message):
    empty.to_label("styles", tasks=2)
    path = empty.root / "labels" / "styles.csv"
    pd.read_csv(path).assign(**{column: value}).to_csv(path, index=False)
    before = path.read_bytes()
    for call in (empty.runs, empty.to_label):
        with pytest.raises(AdgtkError, match=f"styles.csv:2: .*{message}"):
            call("styles")
    assert path.read_bytes() == before


def test_a_run_that_crashed_is_a_fail_in_the_corrected_rate_but_no_agreement(empty):
    results = Results(empty.root)
    for task in range(40):
        keys = failure("scenario_error") | {"output": None} if task % 2 else {"output": f"right {task}"}
        add_run(results, task, "brief", **keys)
    sample = empty.to_label("styles", tasks=20)
    assert 0 < len(sample) < 20
    empty.label("styles", filled(sample))
    runs = empty.runs("styles")
    assert summarize(runs, labels="label")["mean"].item() == pytest.approx(0.5, abs=0.02)
    assert agreement(runs)["n"].item() == len(sample)


def test_merging_adds_the_other_projects_labels_and_keeps_ours(empty, results, tmp_path):
    other = Project(shutil.copytree(empty.root, tmp_path / "other"))
    ours, theirs = empty.to_label("styles", tasks=2), other.to_label("styles", tasks=4)
    empty.label("styles", ours.assign(label=["pass", "pass", "skip", None]))
    other.label("styles", theirs.assign(label="fail"))
    expected = dict(zip(theirs["output"], [1, 1, 0, 0, 0, 0, 0, 0], strict=True))
    for _ in range(2):
        empty.merge(other.root)
        assert labels(empty) == expected
    assert pd.read_csv(empty.root / "labels" / "styles.csv")["sampled"].tolist() == ["yes"] * 8
