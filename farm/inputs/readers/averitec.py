"""AVeriTeC: each answer, with its question, is one passage."""

from evidence_store.snapshot import Passage, Snapshot
from farm.inputs.rows import Content, Fields, objects_of, scalar_of, text_of


def read_row(fields: Fields) -> Content:
    article = text_of(fields, "fact_checking_article", "")
    passages = tuple(
        _passage(text_of(question, "question"), answer, article)
        for question in objects_of(fields, "questions")
        for answer in objects_of(question, "answers")
    )
    return Content(text_of(fields, "claim"), Snapshot(passages), scalar_of(fields, "label"))


def _passage(question: str, answer: Fields, article: str) -> Passage:
    said = text_of(answer, "answer").strip()
    # A bare "Yes" or "No" says nothing without its explanation.
    if explanation := text_of(answer, "boolean_explanation", "").strip():
        said = f"{said.rstrip('.')}. {explanation}"
    url = text_of(answer, "source_url", "").strip()
    # The fact-check's address often spells out the verdict.
    if not url.startswith(("http://", "https://")) or _page(url) == _page(article):
        url = ""
    return Passage(f"{question.strip().rstrip('?')}? {said}", url=url)


def _page(url: str) -> str:
    """A page's address without its scheme, or the web archive's address in front of it."""
    return url.rpartition("://")[2].rstrip("/")
