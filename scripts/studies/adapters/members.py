"""The models that get an adapter, and how each is asked."""

from typing import NamedTuple

from farm.engines.base import ModelKind


class Member(NamedTuple):
    family: str
    licence: str
    model: str
    revision: str
    kind: ModelKind
    most_layers: int
    """No adapter is tried above this layer. For Granite, the rest would take more time than `small` may."""
    layer: int
    """The one that it reads. This and the penalty on its weights were chosen by cross-validation."""
    penalty: float
    template: str = ""
    system: str = ""


_QUESTION = 'can we conclude that "$claim"?'
MEMBERS = {
    "granite": Member(
        "granite",
        "Apache-2.0",
        "ibm-granite/granite-3.3-2b-instruct",
        "707f574c62054322f6b5b04b6d075f0a8f05e0f0",
        "chat",
        22,
        22,
        0.1,
        f"Evidence:\n$evidence\n\nBased on the evidence above, {_QUESTION} Answer Yes, No or Unknown.",
        "You check claims against evidence.",
    ),
    "flan-t5-large": Member(
        "t5",
        "Apache-2.0",
        "google/flan-t5-large",
        "0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a",
        "seq2seq",
        24,
        17,
        0.1,
        f"$evidence\n\nBased on the text above, {_QUESTION} Yes, no, or impossible to say?",
    ),
    "deberta-large": Member(
        "deberta",
        "MIT",
        "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli",
        "b3546ea6b0346eb6f8d5d68b13c7dc6d0376b3d7",
        "nli",
        24,
        24,
        0.1,
    ),
    "deberta-base": Member(
        "deberta",
        "MIT",
        "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
        "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
        "nli",
        12,
        12,
        0.1,
    ),
}
