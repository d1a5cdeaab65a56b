"""What the readers make of a file."""

from farm.extraction.reading import read_document
from farm.inputs.labels import gold_label


def lines(data, suffix):
    document = read_document(data.encode() if isinstance(data, str) else bytes(data), suffix)
    return [line for part in document.parts for line in part.text.split("\n")]


def gold(row):
    return gold_label(row.content and row.content.label, ())
