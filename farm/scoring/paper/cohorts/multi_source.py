"""Multi-source facts: a figure about an invented thing, in three to five excerpts that may not all agree."""

from random import Random

from evidence_store.snapshot import Passage

# What it is, what is measured, the unit, and the range.
_TOPICS = (
    ("reservoir", "depth", "metres", 20, 180),
    ("wind farm", "output", "megawatts", 30, 600),
    ("clinic", "waiting time", "days", 10, 90),
    ("railway", "length", "kilometres", 40, 900),
    ("museum", "collection", "paintings", 200, 5000),
)
_SOURCES = ("Annual report", "Regional newspaper", "Encyclopedia", "Inspection record", "Visitors' guide")
_WORDINGS = (
    "The {thing} has a {measure} of {value} {unit}.",
    "A survey put the {measure} of the {thing} at {value} {unit}.",
    "At {value} {unit}, the {measure} of the {thing} is unchanged since the last count.",
    "Records for the {thing} list its {measure} as {value} {unit}.",
)
_OPENINGS = ("Bel", "Cor", "Dun", "Fal", "Kes", "Mor", "Tal", "Vin")
_MIDDLES = ("", "ling", "ver", "ston")
_ENDINGS = ("dale", "ford", "holm", "mere", "wick")


def make(draw: Random, index: int, supported: bool) -> tuple[str, list[Passage]]:
    kind, measure, unit, low, high = _TOPICS[index % len(_TOPICS)]
    # The rest of the name tells a topic's twenty things apart.
    turn = index // len(_TOPICS)
    thing = f"{draw.choice(_OPENINGS)}{_MIDDLES[turn // len(_ENDINGS)]}{_ENDINGS[turn % len(_ENDINGS)]} {kind}"
    true_value, false_value = draw.sample(range(low, high), 2)
    sources = draw.sample(_SOURCES, draw.randint(3, 5))
    # The more excerpts give the false figure, the harder the claim. They are always a minority.
    dissenting = draw.randint(0, (len(sources) - 1) // 2)
    values = [false_value] * dissenting + [true_value] * (len(sources) - dissenting)
    draw.shuffle(values)
    passages = [
        Passage(draw.choice(_WORDINGS).format(thing=thing, measure=measure, value=value, unit=unit), source)
        for source, value in zip(sources, values, strict=True)
    ]
    return f"The {measure} of the {thing} is {true_value if supported else false_value} {unit}.", passages
