"""Small files in the shapes of public benchmarks."""

import json

import pandas
import pytest
from support import write

from adgtk_nb import AdgtkError, Blueprint
from adgtk_nb.blueprint.schema.dataset_request import DatasetRequest
from adgtk_nb.datasets.loading import all_tasks, first_rows

NESTED = {
    "question": {"stem": "Largest?", "choices": [{"text": 1.5, "label": "A"}, {"text": "two", "label": "B"}]},
    "answer": {"key": "B"},
}
NUMBERED = {"header_row": 0, "columns": {"input": 1, "choices": [2, 3, 4], "expected": 5}}
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "2 + 2?"}]
PASSAGES = {"data": [{"title": "T", "paragraphs": [{"context": "c", "qas": [{"question": "q"}]}]}]}


@pytest.fixture
def read(tmp_path):
    def read(suffix, content, reader=all_tasks, **keys):
        if content is not None:
            write(
                tmp_path, f"datasets/d.{suffix}", content if isinstance(content, str) else json.dumps(content)
            )
        return reader(tmp_path, DatasetRequest.parse({"id": "d", **keys}))

    return read


@pytest.mark.parametrize("content", [NESTED, [NESTED], {"questions": [NESTED]}])
def test_a_dotted_path_reaches_into_mappings_and_over_lists(read, content):
    columns = {"input": "question.stem", "choices": "question.choices.text", "expected": "answer.key"}
    [task] = read("json", content, columns=columns)
    assert (task.input, task.expected) == ("Largest?", "B")
    assert task.fields == {"question": NESTED["question"], "choices": ["1.5", "two"]}


def test_a_column_with_a_dot_in_its_name_is_no_path(read):
    [task] = read("json", {"q": {"a": "inner"}, "q.a": "outer"}, columns={"input": "q.a"})
    assert task.input == "outer"


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_file_with_no_header_keeps_every_row(read, delimiter):
    rows = [['"Red, green; or blue?"', "None", "b", "", "A"], ["1", "2", "3", "4", "5"]]
    tasks = read("csv", "\n".join(map(delimiter.join, rows)), **NUMBERED)
    assert [(task.input, task.fields, task.expected) for task in tasks] == [
        ("Red, green; or blue?", {"choices": ["None", "b"]}, "A"),
        ("1", {"choices": ["2", "3", "4"]}, "5"),
    ]


def test_a_file_with_no_header_may_have_long_rows(read):
    passage = "text" * 10_000
    tasks = read("csv", f'"{passage}",x,y,,A\n' * 30, **NUMBERED)
    assert [task.input for task in tasks] == [passage] * 30


def test_a_workbook_may_have_no_header(read, tmp_path):
    (tmp_path / "datasets").mkdir()
    pandas.DataFrame([["q", 1, 2, 3, "C"]]).to_excel(tmp_path / "datasets/d.xlsx", header=False, index=False)
    [task] = read("xlsx", None, **NUMBERED)
    assert (task.input, task.fields, task.expected) == ("q", {"choices": ["1", "2", "3"]}, "C")


@pytest.mark.parametrize(
    ("pattern", "key", "expected"),
    [
        ("#### (.+)", "3 + 4 = 7\n#### 7", "7"),
        ("[^;]+", "Nothing; Not much; ", ["Nothing", "Not much"]),
        (r"\d+", ["a 1", "b 2"], ["1", "2"]),
        (r"\d+", None, None),
    ],
)
def test_each_match_of_the_pattern_is_an_accepted_answer(read, pattern, key, expected):
    [whole], [task] = (
        read("json", {"input": "q", "expected": key}, expected_pattern=given) for given in (None, pattern)
    )
    assert task.expected == expected and task.id == whole.id


def test_messages_and_a_mapping_are_kept_as_they_are(read):
    [task] = read("jsonl", {"input": MESSAGES, "expected": {"sum": 4.0}})
    assert (task.input, task.expected, task.text) == (MESSAGES, {"sum": 4.0}, "Be brief.\n\n2 + 2?")


def test_a_column_named_choices_is_an_ordinary_one_unless_it_is_mapped(read):
    assert read("json", {"input": "q", "choices": [1, None]})[0].fields == {"choices": [1, None]}
    assert read("json", {"choices": "q"}, columns={"choices": "input"})[0].input == "q"


@pytest.mark.parametrize(
    ("suffix", "content", "keys", "words"),
    [
        ("csv", "Why?,a,b,c,A", {}, "header_row, to 0"),
        ("csv", "Why?,a,b,c,A", {"columns": NUMBERED["columns"]}, "header_row, to 0"),
        ("csv", "Why?,a,b,c,A", {"header_row": 0}, "which of '1', '2'"),
        ("csv", "Why?,a,,c,A", NUMBERED, "d.csv:1: task 1: .* with no gap"),
        ("csv", "input,A\nq,x", {"columns": {"choices": ["A", "B"]}}, "no column 'B'"),
        ("csv", "input,A\nq,1 or 2", {"columns": {"choices": "A"}}, "one column for each choice"),
        ("csv", "a,b\nq,x", {"columns": {"input": ["a", "b"]}}, "only choices"),
        ("csv", "input,expected\nq,7", {"expected_pattern": "#(.)"}, "d.csv:2: .*finds nothing in '7'"),
        ("json", {"input": "q", "expected": {"a": 1}}, {"expected_pattern": "."}, "not a mapping"),
        ("json", NESTED, {}, "'question.stem'"),
        ("json", NESTED, {"columns": {"input": "question"}}, "dotted path"),
        ("json", NESTED, {"columns": {"input": "question.stm"}}, "did you mean 'stem'"),
        ("json", PASSAGES, {}, "DataFrame"),
        ("json", PASSAGES, {"columns": {"input": "paragraphs.qas.question"}}, "DataFrame"),
    ],
)
def test_a_shape_that_cannot_be_read_is_refused_with_the_remedy(read, suffix, content, keys, words):
    with pytest.raises(AdgtkError, match=words):
        read(suffix, content, **keys)


@pytest.mark.parametrize(("pattern", "words"), [("(", "not a regular expression"), ("(a)(b)", "one group")])
def test_a_pattern_is_checked_with_the_blueprint(pattern, words):
    with pytest.raises(AdgtkError, match=words):
        Blueprint(agent="noop", dataset={"id": "d", "expected_pattern": pattern})


def test_the_first_rows_show_before_any_column_is_mapped(read):
    assert read("csv", "Quiz\nQuestion;Answer\nq;a", first_rows) == [{"Question": "q", "Answer": "a"}]
    assert read("csv", "q;a", first_rows, header_row=0) == [{"1": "q", "2": "a"}]
