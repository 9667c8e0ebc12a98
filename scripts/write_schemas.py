"""`python scripts/write_schemas.py schemas` writes the JSON Schemas for editors."""

import json
import operator
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from adgtk_nb.blueprint.schema.blueprint import Blueprint
from adgtk_nb.blueprint.schema.descriptors import KINDS
from adgtk_nb.blueprint.schema.study_spec import StudySpec
from adgtk_nb.blueprint.schema.validation import Reference, as_list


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
        if issubclass(schema["cls"], Reference):
            result["type"] = ["object", "string"]
        return result

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        result = super().function_before_schema(schema)
        return {"anyOf": [result, result["items"]]} if schema["function"]["function"] is as_list else result

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["string", "number"]}

    def bool_schema(self, schema: Any) -> dict[str, Any]:
        return {"enum": [True, False, "on", "off", "yes", "no"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def write_schemas(folder: Path) -> None:
    any_descriptor = reduce(operator.or_, list[Any](KINDS.values()))
    models: dict[str, Any] = {"blueprint": Blueprint, "descriptor": any_descriptor, "study": StudySpec}
    for name, model in models.items():
        schema = TypeAdapter(model).json_schema(schema_generator=_WithShorthands)
        text = json.dumps({"$schema": _WithShorthands.schema_dialect} | schema, indent=1)
        (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_schemas(Path(sys.argv[1]))
