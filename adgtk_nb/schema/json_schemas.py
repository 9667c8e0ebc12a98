"""JSON Schemas for editors. `python -m adgtk_nb.design.schema schemas` writes them."""

import json
import operator
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from .blueprint import Blueprint
from .descriptors import KINDS
from .study_spec import StudySpec
from .validation import Reference, listed


class _AsTyped(GenerateJsonSchema):
    """Allows what the models take besides their own types."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        made = super().model_schema(schema)
        if schema["cls"] is Blueprint:  # as ADGTK's builder writes it
            made["properties"] |= {"attribute": {}, "factory_init": {}}
            made["properties"]["init_config"]["type"] = ["object", "array"]
        for name, key in made["properties"].items():
            if "type" in key and name not in made.get("required", ()):  # a key with nothing after it
                key["type"] = [*([key["type"]] if isinstance(key["type"], str) else key["type"]), "null"]
        if schema["cls"] is StudySpec:
            made["required"].remove("name")
        return made | {"type": ["object", "string"]} if issubclass(schema["cls"], Reference) else made

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        made = super().function_before_schema(schema)
        return {"anyOf": [made, made["items"]]} if schema["function"]["function"] is listed else made

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["string", "number"]}

    def bool_schema(self, schema: Any) -> dict[str, Any]:
        return {"enum": [True, False, "on", "off", "yes", "no"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schemas() -> dict[str, str]:
    """Each file's name and text."""
    descriptor: Any = reduce(operator.or_, list[Any](KINDS.values()))
    models: dict[str, Any] = {"blueprint": Blueprint, "descriptor": descriptor, "study": StudySpec}
    made = {name: TypeAdapter(model).json_schema(schema_generator=_AsTyped) for name, model in models.items()}
    dialect = {"$schema": _AsTyped.schema_dialect}
    return {f"{name}.json": json.dumps(dialect | schema, indent=1) + "\n" for name, schema in made.items()}


def write_schemas(folder: str) -> None:
    for name, text in schemas().items():
        Path(folder, name).write_text(text, encoding="utf-8")
