"""Strategies that damage a sound file or document."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.committee.test_audit import changed, places

fuzzing = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
KEYS = "claim evidence id label text title url pin tool module input page output_hash questions answers evidences"
WORDS = st.sampled_from([*KEYS.split(), "", "quote", "0 1", "\ud800", "\0", "ab" * 32]) | st.text(max_size=5)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | WORDS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3), max_leaves=8
)


@st.composite
def damaged(draw, data):
    data = bytearray(draw(st.sampled_from(data)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, max(0, len(data) - 1)))
        pieces = st.sampled_from([bytes([each]) for each in b'",;\t\r\n\0[{=\xff']) | st.binary(max_size=2)
        data[at : at + draw(st.integers(0, 2))] = draw(pieces)
    return bytes(data)


@st.composite
def altered(draw, documents):
    document = draw(st.sampled_from(documents))
    path, _ = draw(st.sampled_from(list(places(document))))
    return changed(document, path[: draw(st.integers(1, len(path)))], draw(VALUES))
