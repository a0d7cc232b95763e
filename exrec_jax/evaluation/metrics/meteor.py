"""METEOR as NLTK computes it: exact, stem and WordNet matches."""

from collections.abc import Sequence

from exrec_jax.system.errors import Unavailable


def meteor(references: Sequence[str], outputs: Sequence[str]) -> tuple[float, str]:
    """Returns the mean over rows, x 100, and the variant."""
    import nltk
    from nltk.corpus import wordnet
    from nltk.translate.meteor_score import single_meteor_score

    try:
        version = wordnet.get_version()
    except LookupError as error:
        raise Unavailable(
            "needs WordNet: run `python -m nltk.downloader wordnet`, or set NLTK_DATA to a folder that has it"
        ) from error
    except OSError as error:
        raise Unavailable(f"NLTK cannot read its WordNet ({error}): run `python -m nltk.downloader wordnet`") from error
    total = sum(
        single_meteor_score(reference.split(), output.split())
        for reference, output in zip(references, outputs, strict=True)
    )
    return 100 * total / len(outputs), f"NLTK {nltk.__version__} single_meteor_score, WordNet {version}"
