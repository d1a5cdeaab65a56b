"""The names of the formats, apart from their readers so that `--help` need not load those."""

from enum import StrEnum


class Format(StrEnum):
    CLAIMS = "claims"
    AVERITEC = "averitec"
    CLIMATE_FEVER = "climate-fever"
    FEVER = "fever"
    PUBHEALTH = "pubhealth"
    SCIFACT = "scifact"
    RAGTRUTH = "ragtruth"
    VITAMINC = "vitaminc"
    WICE = "wice"
    RAGAS = "ragas"
    DEEPEVAL = "deepeval"
    AGGREFACT = "aggrefact"
