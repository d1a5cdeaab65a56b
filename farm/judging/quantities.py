"""Finds the quantities in English text: a number with its sign, its unit and any comparison."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple


class Comparison(Enum):
    EXACTLY = auto()
    ABOUT = auto()
    ABOVE = auto()
    AT_LEAST = auto()
    BELOW = auto()
    AT_MOST = auto()


class Unit(NamedTuple):
    dimension: str
    size: float = 1


class Quantity(NamedTuple):
    value: float
    step: float
    """The place value of its last digit."""
    unit: Unit | None
    comparison: Comparison
    start: int
    end: int

    @property
    def as_millions(self) -> "Quantity":
        """The other reading of "132m"."""
        return (
            self._replace(value=self.value * 1e6, step=self.step * 1e6, unit=None) if self.unit == _UNITS["m"] else self
        )


_COMPARISONS = {
    name: comparison
    for comparison, names in {
        Comparison.ABOUT: "about|around|roughly|approximately|approx.|nearly|almost|close to|circa|some|~|≈",
        Comparison.ABOVE: "more than|greater than|higher than|larger than|longer than|older than|above|over|>"
        "|surpasses|surpassed|surpassing|passed|exceeds|exceeded|exceeding|in excess of|later than|after",
        Comparison.AT_LEAST: "at least|no less than|no fewer than|not less than|a minimum of|no earlier than|≥|>=|⩾",
        Comparison.BELOW: "less than|fewer than|lower than|smaller than|shorter than|younger than|below|under|<"
        "|earlier than|before",
        Comparison.AT_MOST: "at most|no more than|not more than|up to|a maximum of|no later than|not exceed|≤|<=|⩽",
    }.items()
    for name in names.split("|")
}
_OPEN_ENDS = dict.fromkeys(("or more", "or above", "or over", "or older", "or higher", "or later"), Comparison.AT_LEAST)
_OPEN_ENDS |= dict.fromkeys(
    ("or less", "or fewer", "or below", "or under", "or lower", "or earlier"), Comparison.AT_MOST
)
_DIMENSIONS: dict[str, dict[str, float]] = {
    "share": {"%|percent|per cent": 1},
    "points": {"percentage point": 1, "basis point|bps": 0.01},
    "mass": {"ng|nanogram": 1e-9, "µg|μg|ug|mcg|microgram": 1e-6, "mg|milligram": 1e-3, "g|gram": 1, "oz|ounce": 28.35}
    | {"lb": 453.6, "kg|kilogram|kilo": 1e3, "tonne|ton": 1e6},
    "volume": {
        "µl|μl|microlitre|microliter": 1e-6,
        "ml|millilitre|milliliter": 1e-3,
        "l|litre|liter": 1,
        "gallon": 3.785,
    },
    "length": {"nm|nanometre|nanometer": 1e-9, "µm|μm": 1e-6, "mm|millimetre|millimeter": 1e-3, "inch|inches": 0.0254}
    | {"cm|centimetre|centimeter": 0.01, "ft|foot|feet": 0.3048, "yard": 0.9144, "m|metre|meter": 1}
    | {"km|kilometre|kilometer": 1e3, "mile|mi": 1609.3},
    "area": {"acre": 4047, "hectare": 1e4},
    "speed": {"km/h|kph": 1, "mph": 1.609, "m/s": 3.6, "knot": 1.852},
    "time": {"ms|millisecond": 1e-3, "sec|second": 1, "min|minute": 60, "h|hr|hour": 3600, "day": 86_400}
    | {"week": 604_800, "month": 2_629_800, "year|yr": 31_557_600, "decade": 315_576_000},
    "morning": {"am|a.m.": 1},
    "afternoon": {"pm|p.m.": 1},
    "celsius": {"°c|° c|℃|celsius|degrees celsius|degrees c|degrees centigrade": 1},
    "fahrenheit": {"°f|° f|℉|fahrenheit|degrees fahrenheit|degrees f": 1},
    "data": {"byte": 1, "kb|kilobyte": 1e3, "mb|megabyte": 1e6, "gb|gigabyte": 1e9, "tb|terabyte": 1e12},
    "data rate": {"kbps|kbit/s": 1e3, "mbps|mbit/s": 1e6, "gbps|gbit/s": 1e9},
    "power": {"w|watt": 1, "kw|kilowatt": 1e3, "mw|megawatt": 1e6, "gw|gigawatt": 1e9},
    "energy": {"wh": 1, "kwh": 1e3, "mwh": 1e6, "gwh": 1e9},
    "voltage": {"mv": 1e-3, "v|volt": 1, "kv": 1e3},
    "frequency": {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "dollars": {"$|us$|usd|dollar": 1, "cent|¢": 0.01},
    "euros": {"€|eur|euro": 1},
    "sterling": {"£|gbp": 1},
    "yen or yuan": {"¥|jpy|yen|cny|yuan": 1},
    "rupees": {"₹|inr|rs|rs.|rupee": 1},
    "francs": {"chf|franc": 1},
}
_UNITS = {
    name: Unit(dimension, size)
    for dimension, sizes in _DIMENSIONS.items()
    for names, size in sizes.items()
    for name in names.split("|")
}
_FIRST_YEAR = 1000
_SCALES = {"hundred": 1e2, "thousand": 1e3, "k": 1e3, "lakh": 1e5, "million": 1e6, "mn": 1e6, "crore": 1e7}
_SCALES |= {"billion": 1e9, "bn": 1e9, "trillion": 1e12, "tn": 1e12}
_NUMBER_WORDS = dict(
    zip(
        [
            "one",
            "two",
            "three",
            "four",
            "five",
            "six",
            "seven",
            "eight",
            "nine",
            "ten",
            "eleven",
            "twelve",
            "thirteen",
            "fourteen",
            "fifteen",
            "sixteen",
            "seventeen",
            "eighteen",
            "nineteen",
            "twenty",
            "thirty",
            "forty",
            "fifty",
            "sixty",
            "seventy",
            "eighty",
            "ninety",
        ],
        (*range(1, 20), *range(20, 100, 10)),
        strict=True,
    )
)


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))


_MINUS = r"(?:(?<![\w.,)%-])(?<!\d )[-−\u2013](?=\S)|minus |negative )"
_QUANTITY = re.compile(
    rf"(?:(?:(?<!\w)|(?=\W))(?P<comparison>{_any_of(_COMPARISONS)}) ?)?"
    rf"(?P<minus>{_MINUS})?\+?"
    r"(?:(?P<currency>[$¢£¤¥֏؋৳฿₠-₿]|\b(?:us\$|usd|eur|gbp|jpy|cny|inr|chf|rs\.?)) ?(?P<inner_minus>[-−])?)?"
    r"(?:(?<![\d.,])(?P<digits>\d{1,3}(?:,\d{3}(?!\d)){1,6}|\d{1,18})(?P<decimals>[.:]\d{1,12})?(?!\d)"
    rf"|\b(?P<word>{_any_of(_NUMBER_WORDS)})(?:-(?P<ones>{_any_of(_NUMBER_WORDS)}))?\b)"
    rf"(?:[ -]?(?P<scale>{_any_of(_SCALES)})\b)?"
    rf"(?:[ -]?(?P<unit>{_any_of(_UNITS)})(?:(?<=\w\w)s)?(?!\w))?"
    rf"(?: (?P<open_end>{_any_of(_OPEN_ENDS)})\b)?",
    re.IGNORECASE,
)


def quantities(text: str) -> Iterator[Quantity]:
    """The text has single spaces."""
    for found in _QUANTITY.finditer(text):
        parts = {name: (value or "").lower() for name, value in found.groupdict().items()}
        if parts["word"] == "one" and not (parts["unit"] or parts["scale"]):
            # By itself it is more often a pronoun.
            continue
        if parts["word"]:
            value, step = float(_NUMBER_WORDS.get(parts["word"], 0)), 1.0
            value += _NUMBER_WORDS.get(parts["ones"], 0)
        else:
            decimals = parts["decimals"][1:]
            value, step = float(f"{parts['digits'].replace(',', '')}.{decimals}0"), 10.0 ** -len(decimals)
        scale, unit = _SCALES.get(parts["scale"], 1), _UNITS.get(parts["unit"])
        if currency := parts["currency"]:
            scale, unit = 1e6 if parts["unit"] == "m" else scale, _UNITS.get(currency, Unit(currency))
        sign = -1 if parts["minus"] or parts["inner_minus"] else 1
        comparison = _OPEN_ENDS.get(parts["open_end"]) or _COMPARISONS.get(parts["comparison"], Comparison.EXACTLY)
        # "After 72 reviews" compares nothing, and "after 1972" or "after 5 pm" does.
        is_a_time = (
            unit.dimension in ("morning", "afternoon") if unit else value >= _FIRST_YEAR or ":" in parts["decimals"]
        )
        if parts["comparison"] in ("before", "after") and not is_a_time:
            comparison = Comparison.EXACTLY
        yield Quantity(sign * value * scale, step * scale, unit, comparison, *found.span())
