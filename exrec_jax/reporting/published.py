"""Figures that others have published on the papers' data sets. None of them was measured by this package."""

import dataclasses
import pathlib
from collections.abc import Collection

DATA_SETS = {
    "tripadvisor": "TripAdvisor",
    "amazon_csj": "Amazon-CSJ",
    "yelp": "Yelp",
    "amazon_movies": "Amazon Movies & TV",
}


@dataclasses.dataclass(frozen=True)
class Publication:
    """`systems` holds a name, what it saw of each test row, and a figure for each of `metrics` as it was printed."""

    data_set: str
    source: str
    metrics: str
    systems: tuple[tuple[str, str, str], ...]
    caveat: str = ""


_DIFFUSION = "rmse mae fmr fcr div usr bleu1 bleu4 rouge1_p rouge1_r rouge1_f rouge2_p rouge2_r rouge2_f"
_CVAE = "bleu1 bleu4 rouge1_p rouge1_r rouge1_f rougel_p rougel_r rougel_f meteor"
_ORACLE = "The paper picks each persona by the row's own reference, as persona.query=oracle does."
_OTHER_SCORER = "The paper used another scorer, so compare the order of the systems and not the figures."

# fmt: off
PUBLICATIONS = (
    Publication("tripadvisor", "Diffusion-EXR paper, Table 2", _DIFFUSION, (
        ("NRT", "nothing", "0.79 0.61 0.06 0.09 4.27 0.08 15.05 0.99 18.22 14.39 15.40 2.29 1.98 2.01"),
        ("Att2Seq", "nothing", "- - 0.06 0.15 4.32 0.17 15.27 1.03 18.97 14.72 15.92 2.40 2.03 2.09"),
        ("PETER", "nothing", "0.81 0.63 0.07 0.13 2.95 0.08 15.96 1.11 19.07 16.09 16.48 2.33 2.17 2.09"),
        ("Diffusion-EXR", "reference", "0.80 0.63 0.37 0.43 1.49 0.73 25.42 4.74 35.70 28.41 30.09 11.11 9.24 9.41"),
    ), _ORACLE),
    Publication("amazon_csj", "Diffusion-EXR paper, Table 2", _DIFFUSION, (
        ("NRT", "nothing", "1.06 0.76 0.03 0.01 0.42 0.01 12.41 0.80 15.02 12.91 12.90 1.66 1.58 1.46"),
        ("Att2Seq", "nothing", "- - 0.05 0.04 0.14 0.03 12.83 0.85 15.57 13.41 13.37 1.85 1.70 1.60"),
        ("PETER", "nothing", "1.05 0.83 0.10 0.14 0.14 0.11 13.32 0.96 16.36 14.46 14.25 2.20 1.93 1.84"),
        ("Diffusion-EXR", "reference", "1.02 0.79 0.29 0.24 0.04 0.46 18.35 2.66 27.32 21.65 22.63 7.00 5.62 5.72"),
    ), _ORACLE),
    Publication("amazon_csj", "Diffusion-EXR paper, Table 3", _DIFFUSION, (
        ("Without diffusion", "reference",
         "1.05 0.84 0.28 0.21 0.06 0.35 17.63 2.46 25.77 20.88 21.55 6.41 5.11 5.21"),
        ("Diffusion-EXR", "reference",
         "1.03 0.82 0.31 0.30 0.05 0.49 17.93 2.69 26.90 21.45 22.33 6.99 5.54 5.65"),
        ("Diffusion-EXR-F", "feature, reference",
         "1.02 0.82 0.68 0.34 0.04 0.60 23.11 4.24 35.13 28.69 29.52 11.23 9.07 9.16"),
        ("Diffusion-EXR-FO", "feature, opinion, reference",
         "1.02 0.82 0.70 0.40 0.04 0.72 28.94 7.47 45.55 36.80 38.06 20.04 15.69 15.98"),
    ), _ORACLE),
    Publication("tripadvisor", "log in the authors' repository", "bleu1 bleu4 usr fmr rmse", (
        ("PETER", "nothing", "16.13 1.12 0.06 0.07 0.811"),
        ("PEPLER-MF", "nothing", "16.67 1.27 0.29 0.08 1.563"),
        ("NETE", "feature", "22.44 3.57 0.59 0.77 0.792"),
        ("PETER+", "feature", "24.33 4.47 0.17 0.89 0.813"),
    )),
    Publication("tripadvisor", "Disentangled CVAE paper, Table 1", _CVAE, (
        ("Att2Seq", "not stated", "13.05 0.90 16.27 12.62 14.21 12.19 10.35 11.20 5.38"),
        ("NETE", "not stated", "17.52 1.36 21.63 17.57 19.39 16.67 14.28 15.39 7.31"),
        ("PETER", "not stated", "19.24 1.36 23.51 19.69 21.43 18.45 15.51 16.85 8.03"),
        ("Disentangled CVAE", "rating", "22.76 1.59 25.04 20.13 22.28 20.47 16.36 18.19 8.75"),
    ), _OTHER_SCORER),
    Publication("amazon_movies", "Disentangled CVAE paper, Table 1", _CVAE, (
        ("Att2Seq", "not stated", "10.33 0.72 12.88 9.99 11.25 9.65 8.20 8.86 4.26"),
        ("NETE", "not stated", "14.57 1.11 18.24 13.35 15.42 13.43 10.57 13.15 6.13"),
        ("PETER", "not stated", "16.94 1.21 19.60 14.88 16.92 14.32 12.15 13.15 6.13"),
        ("Disentangled CVAE", "rating", "18.51 1.42 19.73 15.42 17.31 15.21 12.99 14.01 6.51"),
    ), _OTHER_SCORER),
    Publication("yelp", "Disentangled CVAE paper, Table 1", _CVAE, (
        ("Att2Seq", "not stated", "11.80 0.82 14.72 11.41 12.86 11.03 9.36 10.13 4.86"),
        ("NETE", "not stated", "13.93 1.12 18.33 14.57 16.23 13.46 12.13 12.76 6.43"),
        ("PETER", "not stated", "16.93 1.24 20.74 16.71 18.51 15.82 14.21 14.97 6.68"),
        ("Disentangled CVAE", "rating", "20.11 1.50 20.99 17.91 18.73 16.35 14.51 16.91 6.95"),
    ), _OTHER_SCORER),
    Publication("yelp", "Disentangled CVAE paper, Table 2", "relevance polarity subjectivity", (
        ("Att2Seq", "not stated", "0.2073 0.7867 0.7653"),
        ("NETE", "not stated", "0.2673 0.7928 0.8025"),
        ("PETER", "not stated", "0.2764 0.7968 0.8258"),
        ("Disentangled CVAE", "rating", "0.3221 0.8094 0.8660"),
    ), "The paper defines these loosely, so ours may differ; its grammar scores are negative and are left out."),
)
# fmt: on


def data_set_of(config: str) -> str | None:
    """The papers' data set that a config's name or path begins with."""
    return next((name for name in DATA_SETS if pathlib.PurePath(config).name.startswith(f"{name}_")), None)


def publications_on(data_sets: Collection[str | None]) -> list[Publication]:
    return [publication for publication in PUBLICATIONS if publication.data_set in data_sets]
