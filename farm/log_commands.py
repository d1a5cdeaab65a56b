"""Keeps users' text from reading as a command in the log of a CI service.

GitHub Actions obeys a line that starts with `::`, after any spaces. It, Azure Pipelines and TeamCity also obey
`##[`, `##vso[` and `##teamcity[` anywhere in a line.
"""

import re

_AT_A_START = re.compile(r"((?:^|[\r\n])[^\S\r\n]*)(?=::)")
_ANYWHERE = re.compile(r"(?<=#)#(?=(?:vso|teamcity)?\[)", re.IGNORECASE)


def without_log_commands(text: str, mark: str) -> str:
    """The mark is put where it breaks each command up."""
    if "::" in text:
        text = _AT_A_START.sub(lambda found: found[0] + mark, text)
    return _ANYWHERE.sub(lambda _: f"{mark}#", text) if "##" in text else text


def json_without_log_commands(text: str) -> str:
    """It still has the same value. No line of JSON starts inside a string."""
    return _ANYWHERE.sub(r"\\u0023", text) if "##" in text else text
