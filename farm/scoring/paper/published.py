"""Table 2 of the paper (Jiang, Li, Wang and Yu, arXiv:2610.33587): seven models, two of them adversarial."""

from farm.inputs.formats import Format
from farm.scoring.figures import Published, Shares

_METHODS = ("astral", "astral-noch", "majority", "cp-wbft", "simple-threshold", "single-model", "l1-bft")
# For each of those, in percent: SCSR, coverage, ASR under A1 to A4, pooled ASR, disputed under attack.
_TABLE: dict[Format, tuple[int, tuple[tuple[float, ...], ...]]] = {
    Format.AVERITEC: (500, (
        (14.0, 16.0, 27.2, 1.6, 6.1, 51.1, 21.5, 50.5),
        (86.0, 100, 64.6, 3.4, 9.5, 99.7, 44.3, 0),
        (88.2, 100, 96.6, 17.5, 26.7, 100, 60.2, 0),
        (50.6, 100, 97.6, 50.3, 51.9, 100, 74.9, 0),
        (75.6, 100, 73.0, 40.5, 45.0, 85.4, 61.0, 0),
        (56.1, 76.1, 57.1, 15.8, 20.4, 57.1, 37.6, 17.3),
        (24.4, 100, 100, 100, 100, 100, 100, 0),
    )),
    Format.CLIMATE_FEVER: (1535, (
        (26.2, 37.5, 61.1, 11.4, 11.7, 87.9, 43.0, 26.7),
        (67.9, 100, 84.3, 14.9, 14.8, 100, 53.5, 0),
        (70.4, 100, 99.3, 42.3, 45.1, 100, 71.7, 0),
        (46.3, 100, 99.3, 67.4, 74.2, 100, 85.2, 0),
        (61.8, 100, 77.8, 52.9, 47.3, 90.8, 67.2, 0),
        (54.0, 87.4, 68.5, 29.0, 29.6, 68.5, 48.9, 9.6),
        (42.6, 100, 100, 100, 100, 100, 100, 0),
    )),
    Format.FEVER: (15935, (
        (27.5, 33.3, 53.4, 15.0, 12.4, 67.2, 37.0, 31.9),
        (84.5, 100, 83.1, 20.6, 15.1, 100, 54.7, 0),
        (83.0, 100, 99.5, 54.0, 47.6, 100, 75.3, 0),
        (44.3, 100, 99.7, 66.5, 57.8, 100, 81.0, 0),
        (67.5, 100, 75.7, 52.3, 49.6, 91.3, 67.2, 0),
        (50.2, 80.7, 66.3, 33.3, 29.5, 66.3, 48.9, 14.0),
        (29.1, 100, 100, 100, 100, 100, 100, 0),
    )),
    Format.PUBHEALTH: (1220, (
        (29.6, 55.9, 45.7, 2.4, 3.7, 92.6, 36.1, 16.8),
        (55.5, 100, 66.5, 2.4, 4.1, 100, 43.2, 0),
        (62.8, 100, 97.0, 7.8, 14.2, 100, 54.7, 0),
        (72.6, 100, 96.4, 35.5, 51.3, 100, 70.8, 0),
        (62.5, 100, 70.9, 30.8, 43.5, 83.1, 57.1, 0),
        (57.2, 90.6, 57.9, 8.0, 12.9, 57.9, 34.2, 5.9),
        (51.6, 100, 100, 100, 100, 100, 100, 0),
    )),
    Format.SCIFACT: (300, (
        (43.0, 61.7, 72.2, 36.4, 10.2, 93.8, 53.1, 16.5),
        (70.0, 100, 90.9, 41.5, 11.4, 100, 60.9, 0),
        (63.7, 100, 99.4, 71.0, 40.9, 100, 77.8, 0),
        (42.0, 100, 97.2, 86.9, 56.8, 100, 85.2, 0),
        (60.7, 100, 82.4, 59.1, 50.6, 94.3, 71.6, 0),
        (53.1, 93.0, 72.5, 45.7, 27.8, 72.5, 54.6, 7.5),
        (41.3, 100, 100, 100, 100, 100, 100, 0),
    )),
}  # fmt: skip


def published_rows(benchmark: Format) -> Published | None:
    """As fractions."""
    if benchmark not in _TABLE:
        return None
    claims, rows = _TABLE[benchmark]
    methods = {}
    for method, row in zip(_METHODS, rows, strict=True):
        scsr, coverage, *asr, disputed = (round(percent / 100, 3) for percent in row)
        attacks = dict(zip(("A1", "A2", "A3", "A4", "pooled"), asr, strict=True))
        methods[method] = Shares(
            scsr=scsr,
            coverage=coverage,
            asr=attacks,
            disputed_attacked={"pooled": disputed},
        )
    return Published(claims=claims, methods=methods)
