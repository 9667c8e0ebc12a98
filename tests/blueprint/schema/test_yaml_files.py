import math
import os
from random import Random

import numpy
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from adgtk_nb.blueprint.files import yaml_files
from adgtk_nb.blueprint.files.yaml_files import parse_document, read_document, read_documents
from adgtk_nb.blueprint.files.yaml_scalars import dump_yaml
from adgtk_nb.blueprint.schema.codes import FileError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)


def refusal(text):
    with pytest.raises(FileError) as caught:
        parse_document(text)
    return caught.value


@pytest.mark.parametrize("text", ["on", "no", "2024-08-06", "1:30", "007", "-01.5", "1_000", "695e0514", "="])
def test_what_only_looks_like_another_type_stays_text(text):
    assert parse_document(f"a: {text}").data == {"a": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-5", 1e-5), (".5", 0.5), ("1.", 1.0), ("-.inf", -math.inf)],
        *[("0", 0), ("+3", 3), ("0x1F", 31), ("0o17", 15), ("TRUE", True), ("~", None), ("", None)],
        *[("'1'", "1"), ("!!str 1", "1"), ("{1: x, b: }", {1: "x", "b": None})],
    ],
)
def test_scalars_follow_yaml_1_2(text, value):
    assert repr(parse_document(f"a: {text}").data["a"]) == repr(value)


def test_a_path_gives_the_line_of_its_deepest_part():
    document = parse_document("# note\na: 1\nb:\n  c:\n    - x\n    - y: 1\n      2: z\n")
    paths = [(), ("no",), ("a", "no"), ("b",), ("b", "c", 0), ("b", "c", 9), ("b", "c", 1, 2)]
    assert [document.line(at) for at in paths] == [2, 2, 2, 3, 5, 4, 7]


def test_own_keys_and_earlier_merges_win():
    document = parse_document("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 0\n  <<: [*a, *b]\n")
    assert document.data["c"] == {"x": 0, "y": 1, "z": 2}
    assert document.line(("c", "z")) == 2


def test_an_alias_is_a_copy():
    data = parse_document("a: &a {x: [1]}\nb: *a").data
    data["a"]["x"].append(2)
    assert data["b"] == {"x": [1]}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3", 3, "duplicate key 'a': it is also on line 1"),
        ("a:\n\tb: 1", 2, "tab"),
        ("a:\xa01\nb: 2", 2, "no-break"),
        ("a: 1\nb:\xa02\nc: 3", 2, "no-break"),
        ("a: 1\np: {input}", 2, "quotes"),
        ("a: 1\np: { input }\nb: 1", 2, "quotes"),
        ("a: 1\np: {input} in one word\nb: 1", 2, "quotes"),
        ("p: {{input}}", 1, "quotes"),
        ("command: [serve, --port, {port}]", 1, "quotes"),
        ("a: {p: Hello, world}", 1, "'world' has no value"),
        ("a: {depth:1}", 1, "'key: value'"),
        ("a: 1\np: Answer: briefly", 2, "quotes"),
        ("a: 1\np: [INST] hello\nb: 1", 2, "quotes"),
        ("a: 1\nb:2\nc: 3", 2, "space after each colon"),
        ("p: |\nBe brief\nb: 1", 2, "indentation"),
        ('a: 1\np: "C:\\Users"', 2, "single quotes"),
        ('a: 1\np: "open\nb: 1', 2, "quoted scalar"),
        ("a: [1, 2\nb: 1\nc: 2", 1, "expected ',' or ']'"),
        ("a:\n    b: 1\n  c: 2", 3, "indentation"),
        ("a: *.csv", 1, "quotes"),
        ("a: @home", 1, "quotes"),
        ("é: 1\nb: \x07", 2, "control character"),
        ("a: !!python/object/apply:os.getcwd []", 1, "tag"),
        ("a: &a [*a]", 1, "no anchor"),
        ("<<: 1", 1, "merges a mapping"),
        ("a: 1\n---\nb: 1", 3, "second document"),
        ("# only a comment", 1, "empty"),
    ],
)
def test_a_syntax_error_is_named_with_its_line(text, line, words):
    error = refusal(text)
    assert words in error.message
    assert error.line == line


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[" * 100_000, "nest"),
        ("- " * 65 + "a", "nested"),
        ("a: &a " + "[" * 40 + "]" * 40 + "\nb: " + "[" * 40 + "*a" + "]" * 40, "nested"),
        ("0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [*{n}, *{n}, *{n}]\n" for n in range(40)), "aliases"),
        (f"a: &a {'x' * 1_000_000}\nb: [{'*a, ' * 100}]", "aliases"),
        ("a: " + "9" * 100_000, "digits"),
    ],
    ids=["brackets", "nesting", "nesting by alias", "aliases", "long aliases", "integer"],
)
def test_input_past_a_limit_is_refused(text, words):
    assert words in refusal(text).message


def test_a_long_file_is_counted_before_it_is_built(monkeypatch):
    monkeypatch.setattr(yaml_files, "_COUNT_ALL_AT", 3)
    monkeypatch.setattr(yaml_files, "MAX_VALUES", 50)
    assert len(parse_document("- 1\n" * 40).data) == 40
    with pytest.raises(FileError, match="over 50 keys and values") as refusal:
        parse_document("- 1\n" * 60)
    assert refusal.value.line == 2


def test_too_many_bytes_are_refused(tmp_path):
    path = tmp_path / "a.yaml"
    path.touch()
    os.truncate(path, yaml_files.MAX_BYTES + 1)
    with pytest.raises(FileError, match="32 MB"):
        read_document(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding, newline):
    path = tmp_path / "a.yaml"
    path.write_text("---\n---\né: |\n  x\n  y\n---\nb: 1\n---\n", encoding=encoding, newline=newline)
    assert [(each.data, each.line()) for each in read_documents(path)] == [
        ({"é": "x\ny\n"}, 3),
        ({"b": 1}, 7),
    ]


def test_an_unreadable_file_is_named(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_bytes("a: 1\nb: café au lait\n".encode("cp1252"))
    for target, line, words in [
        (path, 2, "UTF-8"),
        (tmp_path, None, "not a file"),
        (tmp_path / "b", None, "no such"),
    ]:
        with pytest.raises(FileError, match=words) as caught:
            read_document(target)
        assert (caught.value.file, caught.value.line) == (target, line)


PIECES = [*"{}[],:-?#|>'\"\\\t\n\r%@`é\0\x85\ufeff\ud800", ": ", "- ", "  ", "a", "1", "&a ", "*a", "<<: "]
PIECES += ["!!int ", "!!float ", "!%ff ", "---\n", "%YAML 1.2\n", '"\\U', "0x1", "ffffffff", ".nan"]


def check_is_read_and_written_or_refused(text):
    try:
        data = parse_document(text).data
    except FileError as error:
        assert error.message, text
    else:
        assert repr(parse_document(dump_yaml([data])).data) == repr([data]), text


def test_any_mix_of_yaml_syntax_gives_data_that_can_be_written_or_a_file_error():
    random = Random(0)
    for _ in range(1500):
        check_is_read_and_written_or_refused("".join(random.choices(PIECES, k=random.randrange(15))))


@seeded
@given(st.binary(max_size=30), st.sampled_from([b"", b"\xff\xfe", b"\xef\xbb\xbf", b"a: "]))
def test_any_bytes_give_documents_or_a_file_error(tmp_path_factory, content, start):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_bytes(start + content)
    try:
        assert all(document.line() >= 1 for document in read_documents(path))
    except FileError as error:
        assert error.file == path


TRICKY = ["on", "1e-5", "007", "0o7", "2024-08-06", "1:30", "<<", "=", "null", "{input}", "😀", "\\U"]
texts = st.text() | st.lists(st.sampled_from([*TRICKY, *" \n\t\r\x85\u2028\ufeff\xa0#:-?,"])).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(scalars, inner), max_leaves=8)


@seeded
@given(values)
def test_what_is_dumped_reads_back_equal_in_both_yaml_versions(value):
    data = {"value": value}
    text = dump_yaml(data)
    assert repr(parse_document(text).data) == repr(yaml.safe_load(text)) == repr(data)


def test_dumped_yaml_is_readable():
    shared = [1, "on"]
    data = {"z": shared, "a": shared, "p": "é 😀\nnext\n", "m": [{"k": numpy.int64(1)}], "t": (1e-5,)}
    assert dump_yaml(data) == "z: [1, 'on']\na: [1, 'on']\np: |\n  é 😀\n  next\nm:\n- k: 1\nt: [1.0e-05]\n"
