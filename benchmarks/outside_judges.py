"""Judges explanations with two models that played no part in writing or choosing them. Needs PyTorch.

    python benchmarks/outside_judges.py runs/films/eval/test runs/films/eval/test-2

Prints the median perplexity of outputs and of references under the original gpt2, and `coherence` with a DistilBERT
that was fine-tuned on SST-2 in TextBlob's place. Ratings are taken to be out of five.
"""

import argparse
import json
import pathlib
import random
import statistics

import torch
import transformers

LANGUAGE, SENTIMENT = "openai-community/gpt2", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@torch.inference_mode()
def perplexities(texts: list[str]) -> list[float]:
    """Each text follows the start token, and every one of its own tokens is scored."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(LANGUAGE)
    model = transformers.AutoModelForCausalLM.from_pretrained(LANGUAGE)
    encoded = sorted(([tokenizer.bos_token_id, *tokenizer.encode(text)] for text in texts if text), key=len)
    found = []
    for start in range(0, len(encoded), 32):
        rows = list(map(torch.tensor, encoded[start : start + 32]))
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
        logits = model(tokens[:, :-1].clamp(0)).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten(), reduction="none")
        found += (losses.view(len(rows), -1).sum(1) / (tokens[:, 1:] >= 0).sum(1)).exp().tolist()
    return found


def agreement(texts: list[str], label: str) -> str:
    verdicts = transformers.pipeline("text-classification", SENTIMENT)(texts, batch_size=32) if texts else []
    return f"{statistics.mean(v['label'] == label for v in verdicts):.3f} of {len(texts)}" if texts else "no rows"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=pathlib.Path, help="evaluation folders")
    parser.add_argument("--rows", type=int, default=520, help="the size of the seeded sample for perplexity")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    references: dict[tuple[str, ...], float] = {}
    for folder in arguments.folders:
        rows = [json.loads(line) for line in (folder / "predictions.jsonl").read_bytes().splitlines()]
        drawn = random.Random(0).sample(rows, min(arguments.rows, len(rows)))
        written = tuple(row["reference"] for row in drawn)
        if written not in references:
            references[written] = statistics.median(perplexities(list(written)))
        outputs = statistics.median(perplexities([row["explanation"] for row in drawn]))
        print(f"{folder}\n  median perplexity: outputs {outputs:.0f}, references {references[written]:.0f}")
        rated = [row for row in rows if row["predicted_rating"] is not None]
        high = agreement([row["explanation"] for row in rated if row["predicted_rating"] >= 3.5], "POSITIVE")
        low = agreement([row["explanation"] for row in rated if row["predicted_rating"] <= 2.5], "NEGATIVE")
        print(f"  positive where rated high: {high}; negative where rated low: {low}", flush=True)


if __name__ == "__main__":
    main()
