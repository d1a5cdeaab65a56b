"""No file, however it is made or damaged, gives more than a refusal."""

import io
import zipfile
from contextlib import closing, suppress

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.extraction.blocks import Unreadable
from farm.extraction.reading import READERS, read_document
from farm.extraction.workers import Workers
from tests.support.fuzzing import damaged, fuzzing

SAMPLES = [
    b"a,b\n1,2\n",
    b'{"a": [1, {"b": "\\ud800"}]}',
    b"# A\n<table><tr><td colspan=2>x<sup>2</table>",
    b"a  b\nc  d\ne  f",
]


@fuzzing
@given(damaged(SAMPLES), st.sampled_from(sorted(READERS)))
def test_any_bytes_give_text_or_a_refusal(data, suffix):
    with suppress(Unreadable):
        assert all(part.text.encode() for part in read_document(data, suffix).parts)


def test_a_file_that_takes_too_much_memory_is_refused_and_the_next_is_read():
    # Each cell covers a million places.
    page = b"<table><tr>" + b"<td colspan=1000 rowspan=1000>x" * 100 + b"<tr>" * 1000
    with closing(Workers()) as workers:
        with pytest.raises(Unreadable, match="too large"):
            workers.run(read_document, page, ".html")
        assert workers.run(read_document, b"Yes.", ".txt").parts[0].text == "Yes."


def test_markdown_that_is_nested_too_deeply_is_refused_and_not_cut_short():
    with pytest.raises(Unreadable, match="nested too deeply"):
        read_document(b"> " * 200 + b"It is free.", ".md")


def test_a_small_file_that_unpacks_to_a_large_one_is_refused_unpacked():
    docx.Document().save(sound := io.BytesIO())
    with zipfile.ZipFile(sound) as parts, zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name in parts.namelist():
            packed.writestr(name, b" " * 20_000_000 if name == "word/document.xml" else parts.read(name))
    with pytest.raises(Unreadable, match="unpacks to 20,"):
        read_document(bomb.getvalue(), ".docx")
