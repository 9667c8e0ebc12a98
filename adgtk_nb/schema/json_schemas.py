"""JSON Schemas for editors. `python -m adgtk_nb.design.schema schemas` writes them."""

import json
import operator
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from .blueprint import Blueprint, StopEarly
from .descriptors import KINDS
from .study_spec import StudySpec
from .validation import Reference, as_list


class _WithShorthands(GenerateJsonSchema):
    """Also allows the shorthands that the models accept, such as an id in place of a mapping."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        result = super().model_schema(schema)
        if schema["cls"] is Blueprint:  # as ADGTK's builder writes it
            result["properties"] |= {"attribute": {}, "factory_init": {}}
            result["properties"]["init_config"]["type"] = ["object", "array"]
        for name, key in result["properties"].items():
            if "type" in key and name not in result.get("required", ()):  # a key with nothing after it
                key["type"] = [*as_list(key["type"]), "null"]
        if schema["cls"] is StudySpec:
            result["required"].remove("name")
        has_shorthand = issubclass(schema["cls"], Reference | StopEarly)
        return result | {"type": ["object", "string"]} if has_shorthand else result

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        result = super().function_before_schema(schema)
        return {"anyOf": [result, result["items"]]} if schema["function"]["function"] is as_list else result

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
    result = {
        name: TypeAdapter(model).json_schema(schema_generator=_WithShorthands)
        for name, model in models.items()
    }
    dialect = {"$schema": _WithShorthands.schema_dialect}
    return {f"{name}.json": json.dumps(dialect | schema, indent=1) + "\n" for name, schema in result.items()}


def write_schemas(folder: str) -> None:
    """Write blueprint.json, descriptor.json and study.json into a folder."""
    for name, text in schemas().items():
        Path(folder, name).write_text(text, encoding="utf-8")
