"""The page at /docs, made from the OpenAPI document. Swagger's own page would load its code from another host."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Template

from farm.serving.http.auth import FROM_THE_DOCS


def docs_page(openapi: dict[str, Any], assessors: Sequence[str], documents: Sequence[str]) -> str:
    schemas = openapi["components"]["schemas"]

    def example(schema: dict[str, Any]) -> str:
        [body] = schemas[_named(schema)[0]]["examples"]
        return json.dumps(body | ({"assessor": assessors[0]} if "assessor" in body and assessors else {}), indent=2)

    template = Template(Path(__file__).with_name("docs.html").read_text(encoding="utf-8"), autoescape=True)
    helpers = {"example": example, "named": _named, "type_of": _type_of}
    return str(template.render(openapi, header=FROM_THE_DOCS, documents=documents, **helpers))


def _named(schema: dict[str, Any]) -> list[str]:
    """The objects that it refers to."""
    inner = [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]
    return [schema["$ref"].rpartition("/")[2]] if "$ref" in schema else [name for it in inner for name in _named(it)]


def _type_of(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_type_of, schema["anyOf"]))
    if "items" in schema:
        return (
            f"list of ({_type_of(schema['items'])})"
            if "anyOf" in schema["items"]
            else f"list of {_type_of(schema['items'])}"
        )
    return _named(schema)[0] if "$ref" in schema else str(schema.get("type", "any"))
