"""Seven LangGraph branches read one invoice, and one result is committed. It needs `pip install langgraph`."""

import asyncio
import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Send

from farm.api import open_committee

INVOICE = "The invoice from Harbour Supplies is dated 14 March 2026. Its currency is EUR, and its total is 12.50."
TASK = {
    "name": "Read the invoice from Harbour Supplies",
    "evidence": INVOICE,
    "compare": {
        "fields": ["spacing", "null-is-absent"],
        "fields/currency": ["case"],
        "fields/total": ["decimal"],
        "fields/date": ["date"],
    },
    "invariants": {"properties": {"fields": {"required": ["currency", "date", "total"]}}},
}
USUAL = {"currency": "EUR", "date": "2026-03-14", "total": 12.5}
# These stand in for a model's answers, which differ in just such ways. One branch fails altogether.
SCRIPT = [
    USUAL,
    USUAL | {"currency": "eur"},
    USUAL | {"currency": "EUR "},
    USUAL | {"total": "12.50"},
    USUAL | {"date": "14 March 2026"},
    USUAL | {"discount": None},
    None,
]


class State(TypedDict):
    results: Annotated[list, operator.add]
    output: str


async def extract(branch):
    """Call your model on INVOICE here. It may return a dict, a Pydantic model or tool calls."""
    return {"results": [SCRIPT[branch["number"]]]}


async def main(committee):
    async def merge(state):
        record = await committee.amerge_results(TASK, state["results"])
        return {"output": record.merged.artifact if record.merged else record.explain()}

    graph = StateGraph(State).add_node(extract).add_node(merge).add_edge("extract", "merge")
    graph.add_conditional_edges(START, lambda _: [Send("extract", {"number": at}) for at in range(len(SCRIPT))])
    print((await graph.compile().ainvoke({"results": []}))["output"])


if __name__ == "__main__":
    with open_committee("small") as opened:
        asyncio.run(main(opened))
