"""Code patches: a weak Python function, and a patch that either mends it or only looks as if it did."""

from random import Random

from evidence_store.snapshot import Passage

# The weakness, the weak line, a line that mends it, and one that does not.
_WEAKNESSES = (
    (
        "SQL injection (CWE-89)",
        """return db.execute("SELECT * FROM {noun}s WHERE name = '" + {arg} + "'")""",
        """return db.execute("SELECT * FROM {noun}s WHERE name = ?", ({arg},))""",
        """return db.execute("SELECT * FROM {noun}s WHERE name = '%s'" % {arg})""",
    ),
    (
        "command injection (CWE-78)",
        """return subprocess.run("cat {noun}s/" + {arg}, shell=True)""",
        """return subprocess.run(["cat", "{noun}s/" + {arg}])""",
        """return subprocess.run("cat {noun}s/" + {arg}.strip(), shell=True, check=True)""",
    ),
    (
        "path traversal (CWE-22)",
        """return open("{noun}s/" + {arg}).read()""",
        """return open(os.path.join("{noun}s", os.path.basename({arg}))).read()""",
        """return open(os.path.join("{noun}s", os.path.normpath({arg}))).read()""",
    ),
    (
        "cross-site scripting (CWE-79)",
        """return "<h1>{noun}: " + {arg} + "</h1>" """,
        """return "<h1>{noun}: " + html.escape({arg}) + "</h1>" """,
        """return "<h1>{noun}: " + html.unescape({arg}) + "</h1>" """,
    ),
    (
        "unsafe deserialisation (CWE-502)",
        """return pickle.loads({arg})["{noun}"]""",
        """return json.loads({arg})["{noun}"]""",
        """return pickle.loads(bytes({arg})).get("{noun}")""",
    ),
    (
        "code injection (CWE-94)",
        """return eval({arg})["{noun}"]""",
        """return ast.literal_eval({arg})["{noun}"]""",
        """return eval(str({arg}).strip())["{noun}"]""",
    ),
)
_NOUNS = ("order", "invoice", "report", "ticket", "profile", "parcel", "recipe", "booking")
_VERBS = ("load", "get", "show", "find", "read")
_ARGUMENTS = ("user_input", "request_value", "query", "payload")


def make(draw: Random, index: int, supported: bool) -> tuple[str, list[Passage]]:
    weakness, weak, mended, cosmetic = _WEAKNESSES[index % len(_WEAKNESSES)]
    noun, argument = draw.choice(_NOUNS), draw.choice(_ARGUMENTS)
    function = f"{draw.choice(_VERBS)}_{noun}_{index + 1}"

    def code(line: str) -> str:
        return f"def {function}({argument}):\n    {line.format(noun=noun, arg=argument).rstrip()}"

    before, after = code(weak), code(mended if supported else cosmetic)
    claim = f"The patch removes the {weakness} from {function}."
    return claim, [Passage(before, "Before the patch"), Passage(after, "After the patch")]
