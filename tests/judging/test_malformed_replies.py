"""Whatever a model replies or a page holds, it is read or refused, and nothing crashes."""

from contextlib import suppress

from hypothesis import given

from farm.engines.prompts.replies import parse_reply
from farm.evidence.pins.extracting import extract
from farm.extraction.blocks import Unreadable
from tests.support.fuzzing import damaged, fuzzing


@fuzzing
@given(damaged([b"Label: Yes\nConfidence: 0.85\nPassage: 2", b'{"a": [1, {"b": "\\ud800"}], "c": {}}']))
def test_replies_and_pages(data):
    assert 0 <= (parse_reply(data.decode(errors="replace"), "Yes", "No").confidence or 0) <= 1
    for media_type in ("application/json", "text/plain"):
        with suppress(Unreadable):
            assert extract(data, media_type, "utf-8")[1].encode()
