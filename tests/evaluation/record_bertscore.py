"""Writes bertscore.json from the bert-score package. Run it as a module, with torch and transformers 4 installed."""

import contextlib
import importlib.metadata
import json
import pathlib
import tempfile

import bert_score
import transformers

from tests.evaluation import tiny_roberta

if __name__ == "__main__":
    model = transformers.RobertaModel(transformers.RobertaConfig(**tiny_roberta.CONFIG))
    shapes = {name: list(value.shape) for name, value in model.state_dict().items()}
    references, outputs = zip(*tiny_roberta.PAIRS, strict=True)
    # The package takes any name with "t5" in it for a T5, as a random one might be.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        tiny_roberta.write_checkpoint(pathlib.Path(folder), shapes)
        # In a larger batch, padding would raise a negative cosine to 0.
        *_, f1 = bert_score.score(list(outputs), list(references), ".", tiny_roberta.LAYER, batch_size=1)
    versions = {"bert-score": importlib.metadata.version("bert-score"), "transformers": transformers.__version__}
    text = json.dumps({**versions, "f1": f1.double().round(decimals=6).tolist(), "shapes": shapes})
    pathlib.Path(__file__).with_name("bertscore.json").write_text(text + "\n")
