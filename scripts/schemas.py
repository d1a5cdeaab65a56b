"""JSON Schemas of the config files, for editors. Run as a module, it writes them anew."""

import json
from typing import Any

from farm.config.committees import CommitteeFile
from farm.config.files import SHIPPED
from farm.config.policies import PolicyFile


def schemas() -> dict[str, dict[str, Any]]:
    committee = CommitteeFile.model_json_schema()
    # A served member's family may be left out, and is filled in before the model sees it.
    committee["$defs"]["AssessorConfig"] |= {
        "required": ["name"],
        "anyOf": [{"required": [k]} for k in ("family", "public_key")],
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {"committee": dialect | committee, "policy": dialect | PolicyFile.model_json_schema()}


if __name__ == "__main__":
    for name, schema in schemas().items():
        (SHIPPED / "schemas" / f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")
