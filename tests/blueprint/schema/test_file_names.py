import pytest
from support import write

from adgtk_nb import AdgtkError, Blueprint


@pytest.mark.parametrize(
    ("name", "file"),
    [("a", "a.yml"), ("a.yml", "a.yml"), ("v1.2 [b]", "v1.2 [b].YAML"), ("caf\xe9", "cafe\u0301.yaml")],
)
def test_a_name_finds_its_file(empty, name, file):
    write(empty.root, f"blueprints/{file}", "agent: noop")
    assert empty.plan(name).valid
    assert "there is no blueprint" in str(empty.plan("other"))


def test_two_files_of_one_name_are_ambiguous(empty):
    write(empty.root, "blueprints/a.yaml", "agent: noop")
    write(empty.root, "blueprints/a.yml", "agent: noop")
    assert "a.yaml and a.yml" in str(empty.plan("a"))


@pytest.mark.parametrize("name", ["", " ", "..", "../a", "/a", "a\\b", "C:a", ".a", "a\n", "a\0", "é" * 101])
def test_a_name_cannot_lead_outside_its_folder(empty, name):
    with pytest.raises(AdgtkError, match="cannot be a name"):
        empty.save(Blueprint(agent="noop"), name)
