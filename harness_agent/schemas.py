"""JSON Schemas of the files that people write and read, generated from the models that load them."""

from typing import Any, Literal

from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from harness_agent.case import Case, Section
from harness_agent.errors import InputError
from harness_agent.evidence import EvidenceTree
from harness_agent.manifest import Document
from harness_agent.run_plan import Pin, RunPlan

SchemaName = Literal["manifest", "plan", "case-plan", "tree"]


class _AsLoaded(GenerateJsonSchema):
    """Allows what a `Section` forgives: null for absent, a number for text, and one phrase for a list of them."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        written = super().model_schema(schema)
        if issubclass(schema["cls"], Section):
            for name, field in written["properties"].items():
                kinds = [field["type"]] if isinstance(field.get("type"), str) and "const" not in field else []
                if kinds == ["string"] and "enum" not in field:
                    field["type"] = ["string", "number"]
                elif field.get("items") == {"type": "string"}:
                    field["type"] = ["array", "string"]
                if name not in written.get("required", ()):
                    about = {key: field.pop(key) for key in ("description", "default") if key in field}
                    options = [option for option in field.get("anyOf", [field]) if option != {"type": "null"}]
                    written["properties"][name] = {"anyOf": [*options, {"type": "null"}], **about}
        return written

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(name: SchemaName) -> dict[str, Any]:
    """`plan` is the plan of a whole run, which is TOML, and `case-plan` is what `harnesseval plan` writes."""
    makers = {"manifest": _manifest, "plan": _run_plan, "case-plan": _case_plan, "tree": _tree}
    if name not in makers:
        raise InputError(f"no schema is called {name!r}; there are {', '.join(makers)}")
    return {"$schema": GenerateJsonSchema.schema_dialect, **makers[name]()}


def _of(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=_AsLoaded)


def _tree() -> dict[str, Any]:
    return _of(EvidenceTree)


def _manifest() -> dict[str, Any]:
    # The loader validates cases one by one, so that an error can name its case.
    schema = _of(create_model("Manifest", __base__=Document, cases=(list[Case], Field(min_length=1))))
    schema["$defs"]["Case"]["properties"]["case_id"]["pattern"] = r"^[^./\\][^/\\]*$"
    return schema


def _case_plan() -> dict[str, Any]:
    from harness_agent.planning import CasePlan

    return _of(CasePlan)


def _run_plan() -> dict[str, Any]:
    """A plan's file holds only what differs from the plan that it extends, and never a judge."""
    schema = _of(create_model("RunPlan", __base__=RunPlan, library=(Pin | None, None)))
    del schema["properties"]["judge"], schema["$defs"]["JudgeChoice"]
    schema["properties"]["extends"] = {"type": "string", "default": "default", "description": "A plan's name or path"}
    for table in (schema, *schema["$defs"].values()):
        table.pop("required", None)
    return schema
