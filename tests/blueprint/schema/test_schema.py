import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from support import CASES

from adgtk_nb import Blueprint

REPOSITORY = Path(__file__).parents[3]
FOLDERS = {"blueprint": "blueprints", "descriptor": "registry", "study": "studies"}


def schema(name):
    return json.loads((REPOSITORY / "schemas" / f"{name}.json").read_text("utf-8"))


def test_the_files_are_in_step_with_the_models(tmp_path):
    """To fix: python scripts/write_schemas.py schemas"""

    def contents(folder):
        return {path.name: json.loads(path.read_text("utf-8")) for path in folder.iterdir()}

    subprocess.run([sys.executable, REPOSITORY / "scripts/write_schemas.py", tmp_path], check=True)
    assert contents(tmp_path) == contents(REPOSITORY / "schemas")


@pytest.mark.parametrize("name", FOLDERS)
def test_an_editor_accepts_the_files_that_we_accept(name):
    roots = [REPOSITORY, CASES / "lab", CASES / "adgtk-project"]
    texts = [file.read_text("utf-8") for root in roots for file in root.glob(f"{FOLDERS[name]}/*.yaml")]
    if name == "blueprint":
        cases = yaml.safe_load((CASES / "plans.yaml").read_text("utf-8"))
        texts += [case["blueprint"] for case in cases if "errors" not in case]
        texts += ["agent: noop\nevaluators: includes\nsecrets: KEY\nfactors: {exclude: {a: 1}}"]
    documents = [data for text in texts for data in yaml.safe_load_all(text) if data]
    jsonschema.Draft202012Validator.check_schema(schema(name))
    validator = jsonschema.Draft202012Validator(schema(name))
    assert documents and not [error.message for data in documents for error in validator.iter_errors(data)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("blueprint", {"agent": "chat", "repetitons": 2}),
        ("blueprint", {"agent": "chat", "factors": {"strategy": "random"}}),
        ("descriptor", {"kind": "metric", "id": "a", "adapter": "b"}),
        ("study", {"experiments": ["a"], "metric": "passed"}),
    ],
)
def test_an_editor_marks_a_mistake(name, data):
    assert not jsonschema.Draft202012Validator(schema(name)).is_valid(data)


@pytest.mark.parametrize(("name", "page"), [("blueprint", "blueprints.md"), ("descriptor", "providers.md")])
def test_the_reference_has_every_key_and_no_other(name, page):
    models = [schema(name), *schema(name)["$defs"].values()]
    keys = {key: entry for model in models for key, entry in model.get("properties", {}).items()}
    keys = {key: entry for key, entry in keys.items() if key not in ("attribute", "factory_init")}
    tables = re.findall(
        r"^\| Key \|.*?\n\n", (REPOSITORY / "docs" / page).read_text("utf-8") + "\n", re.M | re.S
    )
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", "".join(tables), re.M))
    assert {
        step for path in re.findall(r"`(.*?)`", first_cells) for step in path.split(".") if step.islower()
    } == set(keys)
    assert all(entry.get("description") for entry in keys.values())


def test_a_blueprints_help_shows_every_key_and_no_validator():
    signature = inspect.signature(Blueprint)
    assert list(signature.parameters) == list(Blueprint.model_fields)
    assert "Validator" not in str(signature)
    assert [key for key in signature.parameters if f" {key}: " not in Blueprint.__doc__] == []
