import datetime
import gzip
import json
import os
import re
import zipfile
from dataclasses import replace

import numpy
import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from adgtk_nb import AdgtkError, Blueprint, Project, Task
from adgtk_nb.blueprint.schema.dataset_request import DatasetRequest
from adgtk_nb.datasets import cells
from adgtk_nb.datasets.loading import all_tasks, dataset_names, find_dataset

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

ROWS = [
    {"id": "007", "input": 'Say "é",\ntwice', "expected": "None", "note": "x"},
    {"id": "NA", "input": "東京?", "expected": None, "note": None},
]
TASKS = [Task(row["id"], row["input"], row["expected"], fields={"note": row["note"]}) for row in ROWS]
CSV = 'id,input,expected,note\n007,"Say ""é"",\ntwice",None,x\nNA,東京?,,\n'
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "yml": lambda frame, path: path.write_text(yaml.safe_dump(json.loads(frame.to_json(orient="records")))),
    "xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "parquet": lambda frame, path: frame.to_parquet(path, index=True),
}


@pytest.fixture
def folder(empty):
    (empty.root / "datasets").mkdir(exist_ok=True)
    return empty.root / "datasets"


@pytest.fixture
def put(folder):
    def put(name, content=""):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return put


def read_tasks(path, **keys):
    return all_tasks(path.parents[1], DatasetRequest(id=path.name, **keys))


def refusal(path, **options):
    with pytest.raises(AdgtkError) as caught:
        read_tasks(path, **options)
    return caught.value


def workbook(path, rows, edit=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    edit(book.active)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_tasks(folder, suffix):
    path = folder / f"a.{suffix}"
    WRITERS[suffix](pandas.DataFrame(ROWS), path)
    assert read_tasks(path) == TASKS


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("id,input,expected", " ID ,Input\xa0,EXPECTED"),
        "Capitals, 2024,,\n\n" + CSV + ",,,\n\n",
        CSV.replace("NA,", "id,input,expected,note\nNA,"),
        CSV.replace("note", "note,"),
        'sep=;\nid;input;expected;note\n007;"Say ""é"",\ntwice";None;x;\nNA;東京?;;;',
        'id , input, expected, note\n007, "Say ""é"",\ntwice" , None, x\nNA , 東京?, ,\n',
    ],
    ids=["windows", "old mac", "header", "title", "joined", "spare comma", "semicolons", "aligned"],
)
def test_a_csv_file_as_people_save_it_gives_the_same_tasks(put, text):
    assert read_tasks(put("a.CSV", text)) == TASKS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_key(put, encoding):
    path = put("a.csv", "input\nReykjavík".encode(encoding))
    assert "dataset.encoding" in refusal(path).message
    assert read_tasks(path, encoding=encoding)[0].input == "Reykjavík"
    assert "not ansi? text" in refusal(path, encoding="ansi?").message


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("a.csv", 'id,input\na,"x\ny"\n a ,z\n', 4, "duplicate id 'a': task 1 has it"),
        ("a.csv", "id,input\na,x\n,y\n", 3, "no id"),
        ("a.csv", "id,input\na,x\nb, \n", 3, "no input"),
        ("a.csv", "id,input\na,Hello, world\n", 2, "3 cells, not 2"),
        ("a.csv", "input,expected\nx,y\nHello, world,\n", 3, "quotes"),
        ("a.csv", "id,input,expected\na,x\n", 2, "2 cells, not 3"),
        ("a.csv", 'id,input\na,"open\nb,y\n', 2, "quote"),
        ("a.csv", '"input\nx\n', 1, "quote"),
        ("a.tsv", 'id\tinput\na\t"Hi" she said\nand left\n', 2, "quote"),
        ("a.csv.gz", "input\nx\n", None, "not a whole gzip file"),
        (
            "a.csv",
            "Quiz\nQuestion;Answer\nx;y\n",
            2,
            "'Question' or 'Answer' is the input with dataset.columns",
        ),
        ("a.csv", "question,kind\nx,input\ny,output\n", 1, "dataset.header_row"),
        ("a.csv", "input,a,a\nx,1,2\n", 1, "two columns"),
        ("a.csv", "input,Input\nx,y\n", None, "dataset.columns"),
        ("a.csv", "input,,b\nx,y,z\n", 2, "no name"),
        ("a.csv", "input\n", None, "no tasks"),
        ("a.csv", "", None, "empty"),
        ("a.jsonl", '{"input": "x"}\n\n{"input": "y",}\n', 3, "not valid JSON"),
        ("a.jsonl", "{'input': 'x'}", 1, "double quotes"),
        ("a.jsonl", '{"input": "\\ud83d"}', 1, "surrogate"),
        ("a.jsonl", '{"input": [{"role": "user"}]}', 1, "`role` and `content`"),
        ("a.jsonl", '{"question": "x"}', None, "dataset.columns"),
        ("a.json", '[{"input": "x"},\n{"input": "y"}', 2, "not valid JSON"),
        ("a.json", '[{"input": "x"},\n{"input": "", "a": 1}]', 2, "task 2: there is no input"),
        ("a.json", '[\n"x"]', 2, "not a task"),
        ("a.json", '{"input": {"0": "x"}}', 1, 'orient="records"'),
        pytest.param("a.json", '{"a":' + "[" * 100_000, 1, "nested", id="nesting"),
        pytest.param("a.json", '{"input": ' + "1" * 5000 + "}", 1, "digits", id="integer"),
        ("a.yaml", "- input: x\n- expected: y\n", 2, "no input"),
        ("a.xlsx", "input\nx\n", None, "not a readable .xlsx"),
        ("a.parquet", "input\nx\n", None, "not a readable Parquet"),
    ],
)
def test_an_error_is_named_with_its_line(put, name, text, line, words):
    path = put(name, text)
    error = refusal(path)
    assert words in error.message
    assert (error.file, error.line) == (path, line)


def test_a_tsv_file_that_quotes_nothing_keeps_its_quotes(put):
    inputs = ['"Best soup', '"Hi" she said', '"Cold"', 'Never again"']
    path = put("a.tsv", "input\texpected\n" + "".join(f"{text}\tx\n" for text in inputs))
    assert [task.input for task in read_tasks(path)] == inputs


def test_a_tsv_file_keeps_quoted_code_with_tabs(folder):
    pandas.DataFrame({"id": ["a"], "input": ["if a:\n\tb"]}).to_csv(folder / "a.tsv", sep="\t", index=False)
    assert read_tasks(folder / "a.tsv") == [Task("a", "if a:\n\tb")]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl"])
def test_a_gzipped_file_is_read_unless_it_lies_unpacked_too(empty, folder, suffix):
    packed = folder / f"a.{suffix}.gz"
    WRITERS[suffix](pandas.DataFrame(ROWS), packed)
    assert read_tasks(packed) == TASKS and find_dataset(empty.root, "a") == packed
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    assert dataset_names(empty.root) == ["a"] and find_dataset(empty.root, "a") == packed.with_suffix("")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("kind", [list, numpy.array, json.dumps])
def test_lists_that_pandas_wrote_into_cells_are_lists_again(folder, suffix, kind):
    names = ["Oslo", 'O\'Neil, "Jr"', "a\\b"]
    frame = pandas.DataFrame({"input": ["q"], "expected": [kind(names)], "options": [kind([1, 20])]})
    WRITERS[suffix](frame, folder / f"a.{suffix}")
    [task] = read_tasks(folder / f"a.{suffix}", columns={"choices": "options"})
    assert (task.expected, task.fields) == (names, {"choices": ["1", "20"]})


@pytest.mark.parametrize("keys", [["[0, 1]"], ["['a']", "7", "True"]], ids=["interval", "outputs of code"])
def test_a_key_that_only_looks_like_a_list_stays_text(put, keys):
    path = put("a.csv", "input,expected\n" + "".join(f'{n},"{key}"\n' for n, key in enumerate(keys)))
    assert [task.expected for task in read_tasks(path)] == keys


def test_each_row_may_spell_a_column_in_its_own_way(put):
    path = put("a.yaml", "- {id: a, input: x, expected: y}\n- {ID: b, Input: x, Expected: z}")
    assert read_tasks(path) == [Task("a", "x", "y"), Task("b", "x", "z")]


def test_header_row_and_delimiter_settle_a_table(put):
    path = put("a.csv", "by:me:today\n\nid:input\na:x,y\n")
    assert read_tasks(path, header_row=3, delimiter=":") == [Task("a", "x,y")]
    assert "empty" in refusal(path, header_row=9).message
    with pytest.raises(AdgtkError, match="header_row should be greater than or equal to 0"):
        Blueprint(agent="noop", dataset={"id": "a", "header_row": -1})
    assert "one character" in refusal(path, delimiter="::").message


def test_a_long_prompt_keeps_its_spaces(put):
    prompt = " def f():\x0c\u2028" * 20_000
    assert read_tasks(put("a.csv", f"id,input\na,{prompt}\n")) == [Task("a", prompt)]


@pytest.mark.parametrize(
    "columns",
    [{"input": "the question", "expected": "Answer"}, {"The_Question": "input", "Answer": "expected"}],
)
def test_columns_map_either_way_round(put, columns):
    path = put("a.csv", "id,The Question,input,Answer\na,x,more,y\n")
    assert read_tasks(path, columns=columns) == [Task("a", "x", "y", fields={"input": "more"})]


def test_a_wrong_mapping_is_refused(put):
    path = put("a.csv", "input,Answer\nx,y\n")
    assert "no column 'Anser'" in refusal(path, columns={"expected": "Anser"}).message
    assert "did you mean 'expected'" in refusal(path, columns={"expectd": "Answer"}).message


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_numbers_are_text_as_typed_but_numbers_in_fields(put, name):
    text = '{"tasks": [{"id": 1.10, "input": 7, "expected": [2.50, true], "n": {"x": [1.10]}}]}'
    assert read_tasks(put(name, text)) == [Task("1.10", "7", ["2.50", "true"], fields={"n": {"x": [1.1]}})]


def test_ids_survive_inserting_reordering_and_correcting_answers(put):
    def ids(*rows):
        tasks = read_tasks(put("a.csv", "\n".join(["input,passage,expected", *rows])))
        assert len({task.id for task in tasks}) == len(rows)
        return [task.id for task in tasks]

    a, b1, b2, c1, c2 = ids("a,,1", "b,p,1", "b,q,1", "c,,1", "c,,2")
    assert a == "t-ca978112ca1b"  # recorded runs depend on it
    assert ids("c,,2", "b,q,9", "a,,9", "b,p,1", "c,,1", "new,,1", "a,,9")[:5] == [c2, b2, a, b1, c1]


def test_a_sheet_gives_what_was_typed(folder):
    def formats(sheet):
        sheet["A2"].number_format = "000"
        sheet["B3"].number_format = "0%"
        sheet.merge_cells("D2:D3")

    rows = [
        ["id", "input", "expected", "category", 2024],
        [7, 42.0, 0.1 + 0.2, "sums", 1.5],
        [8, 0.5, True, None, datetime.datetime(2024, 8, 6)],
        [9, "a_x000D_\nb", datetime.date(2024, 1, 2), None, "#N/A"],
    ]
    assert read_tasks(workbook(folder / "a.xlsx", rows, formats)) == [
        Task("007", "42", "0.3", "sums", fields={"2024": 1.5}),
        Task("8", "50%", "TRUE", "sums", fields={"2024": "2024-08-06"}),
        Task("9", "a\nb", "2024-01-02", fields={"2024": "#N/A"}),
    ]


@pytest.mark.parametrize(("cell", "words"), [("=1+1", "B2 is a formula"), ("#REF!", "error #REF!")])
def test_a_cell_with_no_result_is_refused(folder, cell, words):
    error = refusal(workbook(folder / "a.xlsx", [["input", "expected"], ["x", cell]]))
    assert words in error.message
    assert error.line == 2


def test_a_formula_gives_its_stored_result_and_declared_dimensions_are_ignored(folder):
    source = workbook(folder / "a.xlsx", [["id", "input", "expected", "note"], ["a", "x", "=1+1", '=""']])
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(folder / "b.xlsx", "w") as new:
        for name in old.namelist():
            xml = re.sub(rb"<v />|<v></v>", b"<v>2</v>", old.read(name), count=1)
            new.writestr(name, xml.replace(b'r="D2"', b'r="D2" t="str"').replace(b"A1:D2", b"A1:A1"))
    assert read_tasks(folder / "b.xlsx") == [Task("a", "x", "2", fields={"note": None})]


def test_the_sheet_with_the_input_is_found_and_two_need_the_key(folder):
    def add(sheet, *titles):
        for title in titles:
            page = sheet.parent.create_sheet(title)
            page.append(["input"])
            page.append([title])

    path = folder / "a.xlsx"
    assert read_tasks(workbook(path, [["Read me"]], lambda sheet: add(sheet, "Dev")))[0].input == "Dev"
    workbook(path, [["Read me"]], lambda sheet: add(sheet, "Dev", "Test"))
    assert "dataset.sheet to 'Dev' or 'Test'" in refusal(path).message
    assert read_tasks(path, sheet="test")[0].input == "Test"
    assert "did you mean 'Test'" in refusal(path, sheet="Tset").message


def test_parquet_keeps_lists_and_structs_and_refuses_bytes(folder):
    path = folder / "a.parquet"
    row = {"id": 4.0, "input": "x", "expected": ["a", "b"], "m": {"k": [1]}, "n": float("nan")}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    assert read_tasks(path) == [Task("4", "x", ["a", "b"], fields={"m": {"k": [1]}, "n": None})]
    pyarrow.parquet.write_table(pyarrow.table({"input": ["x"], "image": [b"\xff"]}), path)
    assert "column 'image'" in refusal(path).message


def test_a_damaged_parquet_footer_does_not_end_the_process(folder):
    path = folder / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"input": ["x"]}), path, store_schema=False)
    # Marks the column as required in the schema, which its statistics then contradict.
    path.write_bytes(path.read_bytes().replace(b"\x25\x02\x18\x05input", b"\x25\x00\x18\x05input"))
    assert "not a readable Parquet" in refusal(path).message


def test_a_folder_holds_one_task_in_each_folder(put, folder):
    put("d/007/description.md", "\ufeffFix it.\r\n")
    put("d/b/task.yml", "id: 1.10\ninput: x\nExpected: no\nlines: 3\n")
    put("d/README.md")
    put("d/.ipynb_checkpoints/x")
    assert read_tasks(folder / "d") == [
        Task("007", "Fix it.\n", folder=folder / "d/007"),
        Task("1.10", "x", "no", fields={"lines": 3}, folder=folder / "d/b"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "file", "words"),
    [
        ("a/task.yaml", "input: y", "a/task.yaml", "needs one input"),
        ("a/task.yaml", "- x", "a/task.yaml", "one mapping"),
        ("b/task.yaml", "id: a\ninput: y", "b/task.yaml", "duplicate id 'a'"),
        ("b/workspace/x.py", "", "b", "needs one input"),
    ],
)
def test_an_error_in_a_folder_task_names_its_file(put, folder, name, text, file, words):
    put("d/a/description.md", "x")
    put(f"d/{name}", text)
    error = refusal(folder / "d")
    assert words in error.message
    assert error.file == folder / "d" / file


def test_datasets_are_found_by_name(put, empty):
    assert dataset_names(empty.root) == []
    for name in [
        "quiz v1.2.xlsx",
        "~$quiz v1.2.xlsx",
        ".a.csv",
        "old.xls",
        "code/a/task.yaml",
        "b.csv",
        "b.json",
    ]:
        put(name)
    assert dataset_names(empty.root) == ["b", "code", "quiz v1.2"]
    found = [find_dataset(empty.root, name).name for name in ["quiz v1.2", "code", "b.csv"]]
    assert found == ["quiz v1.2.xlsx", "code", "b.csv"]
    for name, words in [("cod", "mean 'code'"), ("b", "ambiguous"), ("old", ".xlsx"), ("../b", "path")]:
        with pytest.raises(AdgtkError, match=words):
            find_dataset(empty.root, name)


@pytest.mark.parametrize("suffix", WRITERS)
def test_too_many_tasks_are_refused(folder, monkeypatch, suffix):
    path = folder / f"a.{suffix}"
    WRITERS[suffix](pandas.DataFrame({"input": list("abcd")}), path)
    monkeypatch.setattr(cells, "MAX_TASKS", 3)
    assert "over 3 tasks" in refusal(path).message
    monkeypatch.setattr(cells, "MAX_TASKS", 4)
    assert len(read_tasks(path)) == 4


def test_nested_values_count_as_cells(put, monkeypatch):
    monkeypatch.setattr(cells, "MAX_CELLS", 5)
    assert read_tasks(put("a.json", '{"input": "x", "a": {"b": [1, 2]}}'))
    assert "over 5 cells" in refusal(put("a.json", '{"input": "x", "a": {"b": [1, 2, 3]}}')).message


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_too_large_a_file_is_refused(put, suffix):
    path = put(f"a.{suffix}")
    os.truncate(path, cells.MAX_BYTES + 1)
    assert "250 MB" in refusal(path).message


@pytest.mark.parametrize(
    ("suffix", "cell"),
    [
        ("xlsx", "x" * 30_000),
        ("parquet", "x" * 30_000),
        ("csv.gz", "x" * 30_000),
        ("parquet", [{"k": "x" * 30_000}]),
    ],
    ids=["xlsx", "parquet", "gzip", "nested parquet"],
)
def test_a_small_file_that_unpacks_past_the_limit_is_refused(folder, monkeypatch, suffix, cell):
    path = folder / f"a.{suffix}"
    WRITERS[suffix.removesuffix(".gz")](pandas.DataFrame({"input": "x", "text": [cell] * 50}), path)
    monkeypatch.setattr(cells, "MAX_BYTES", 1_000_000)
    assert "unpack" in refusal(path).message


def test_a_saved_table_reads_back(empty):
    frame = pandas.DataFrame(
        {
            "input": ["=1+1", "a\r\n\u2028b"],
            "expected": [numpy.array(["x", "y"]), 42],
            "score": [42, None],
            "day": pandas.to_datetime(["2024-08-06", None]),
            "ok": pandas.array([True, None]),
        },
        index=pandas.Index(["007", "NA"], name="id"),
    )
    path = empty.save(frame, "my é.1")
    assert path == find_dataset(empty.root, "my é.1")
    assert read_tasks(path) == [
        Task("007", "=1+1", ["x", "y"], fields={"score": 42, "day": "2024-08-06", "ok": True}),
        Task("NA", "a\r\n\u2028b", "42", fields={"score": None, "day": None, "ok": None}),
    ]
    assert all_tasks(empty.root, Blueprint(agent="noop", dataset=frame).dataset) == read_tasks(path)
    assert read_tasks(path, columns={"expected": "score"})[0].expected == "42"


def test_a_failed_save_loses_nothing(put, empty, monkeypatch):
    good = pandas.DataFrame(ROWS)
    empty.save(good.head(1), "a")
    path = empty.save(good, "a")
    original = put("b.csv", CSV)
    for frame, name, words in [
        (good.assign(id="x"), "a", "duplicate id"),
        (good.assign(note=object()), "a", "column 'note'"),
        (good.head(0), "a", "no tasks"),
        (good, "b", "already"),
        (good, "c.csv", "no suffix"),
        (good, "../a", "cannot be a name"),
    ]:
        with pytest.raises(AdgtkError, match=words):
            empty.save(frame, name)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.replace", full)
    with pytest.raises(AdgtkError, match="No space"):
        empty.save(good.head(1), "a")
    assert sorted(path.parent.iterdir()) == [path, original]
    assert read_tasks(path) == read_tasks(original) == TASKS


def check_sound(path, **options):
    try:
        tasks = read_tasks(path, **options)
    except AdgtkError as error:
        assert error.file == path
    else:
        assert len({task.id for task in tasks}) == len(tasks) > 0
        assert all(task.id and task.input.strip() for task in tasks)
        json.dumps(
            [[task.expected, task.fields] for task in tasks], allow_nan=False, ensure_ascii=False
        ).encode()


PIECES = [
    *',;\t|"\n\r {}[]:-\\é\ufeff\u200b',
    "input",
    '"input": ',
    "input: ",
    "id",
    "tasks: ",
    "1.5",
    "NaN",
    "null",
]


@seeded
@given(
    st.sampled_from(["csv", "tsv", "json", "yaml"]),
    st.sampled_from(["", "input\n", "id,input\n", '[{"input": "x", "a": ', "- input: x\n  "]),
    st.lists(st.sampled_from(PIECES), max_size=12),
    st.sampled_from([{}, {}, {"header_row": 2}, {"delimiter": "\\"}, {"columns": {"id": "input"}}]),
)
def test_any_text_gives_tasks_or_a_file_error(tmp_path_factory, suffix, start, pieces, options):
    path = tmp_path_factory.getbasetemp() / f"any/datasets/any.{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((start + "".join(pieces)).encode())
    check_sound(path, **options)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_damaged_file_gives_tasks_or_a_file_error(folder, suffix):
    path = folder / f"a.{suffix}"
    WRITERS[suffix](pandas.DataFrame(ROWS), path)
    sound = path.read_bytes()

    @settings(seeded, max_examples=15)
    @given(st.integers(0, len(sound)), st.integers(0, 3), st.binary(max_size=3))
    def damage(at, lost, put):
        path.write_bytes(sound[:at] + put + sound[at + lost :])
        check_sound(path)

    damage()


TEXTS = st.lists(st.sampled_from([*PIECES, "\0", "\x85", "\u2028", "😀"]), max_size=6).map("".join)


@settings(seeded, max_examples=30)
@given(st.lists(st.tuples(TEXTS.filter(str.strip), TEXTS | st.integers()), min_size=1, max_size=4))
def test_any_saved_text_reads_back(tmp_path_factory, rows):
    root = tmp_path_factory.getbasetemp() / "saved"
    (root / "blueprints").mkdir(parents=True, exist_ok=True)
    frame = pandas.DataFrame(rows, columns=["input", "other"], dtype=object)
    tasks = read_tasks(Project(root).save(frame, "any"))
    assert [replace(task, id=None) for task in tasks] == [Task(input=a, fields={"other": b}) for a, b in rows]
