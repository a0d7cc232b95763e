"""One line on each metric, floor and logged term, for a reader who has only the report. docs/metrics.md has more."""

_UNITS = {"1": "words", "2": "word pairs", "l": "the longest common subsequence"}
_PARTS = {"p": "precision", "r": "recall", "f": "F-score"}
METRIC_MEANINGS = {
    "bleu1": "BLEU on single words: the explanations' overlap with what the reviewers wrote, out of 100.",
    "bleu4": "BLEU on runs of up to four words, out of 100.",
    **{
        f"rouge{kind}_{part}": f"ROUGE-{kind.upper()} {name}: overlap with the reference in {unit}, out of 100."
        for kind, unit in _UNITS.items()
        for part, name in _PARTS.items()
    },
    "lift": "rouge1_f against a row's own reference, minus that against other rows'. One sentence for all scores 0.",
    "meteor": "Overlap with the reference that also counts stems and synonyms, out of 100.",
    "answered": "The share of rows that were not declined.",
    "entailed": "The share of answers that a pretrained judge infers from the item's training reviews.",
    "fit": "How often an answer is nearer in meaning to its own held-out review than to another. Chance is 0.5.",
    "usr": "Unique sentence ratio: distinct explanations divided by rows.",
    "fmr": "Feature matching ratio: the share of explanations that name the feature that the reviewer named.",
    "fcr": "Feature coverage ratio: the share of the corpus's features that some explanation names.",
    "div": "The mean number of features that two explanations share.",
    "support": "The share of explanations that name a feature, and only features in the item's training sentences.",
    "coherence": "How often the sentiment agrees with the model's own rating, averaged over high and low ratings.",
    "copied": "The share of explanations that equal a training sentence.",
    "repetition": "The share of explanations that repeat a pair of words.",
    "relevance": "The mean cosine of explanation and reference under Sentence-BERT.",
    "polarity": "1 minus the mean squared difference in sentiment between explanation and reference.",
    "subjectivity": "1 minus the mean squared difference in subjectivity between explanation and reference.",
    "grammar": "Errors that LanguageTool finds in an explanation, on average.",
    "rmse": "The root mean squared error of the predicted ratings.",
    "mae": "The mean absolute error of the predicted ratings.",
    "text_ppl": "The model's perplexity on the references, per token. It compares only at one vocabulary.",
    "word_ppl": "A byte-pair model's perplexity on the references, per word.",
    "ndcg10": "NDCG of the first ten recommendations, where a liked held-out item gains 1.",
    "recall10": "The share of a user's liked held-out items that are among the first ten recommendations.",
    "coverage": "The share of items that are among someone's first ten recommendations.",
}
FLOOR_MEANINGS = {
    "constant": "For everyone, the training sentence that overlaps most with all the others.",
    "random": "One of the item's training sentences, drawn at random.",
    "consensus": "The item's training sentence that overlaps most with the corpus's, the item's and the user's.",
    "central": "The sentence of the item's training reviews that is nearest in meaning to the others.",
    "biases": "The mean rating plus a user's and an item's bias.",
    "unigram": "Word frequencies alone.",
    "popularity": "The same most liked items for every user.",
    "ease": "A linear item-to-item recommender.",
}
TERM_MEANINGS = {
    "validation loss": "The sum of terms that picks the weights",
    "training loss": "The sum of terms that is minimised",
    "text": "Cross-entropy per token",
    "inference_text": "The text loss as generation meets it",
    "rating": "Mean squared error",
    "context": "Cross-entropy of the words, in any order",
    "kl": "KL divergence of the posterior from the prior",
    "fdis": "The disentangling term, FDis",
}
