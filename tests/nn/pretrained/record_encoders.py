"""Writes encoders.json from Hugging Face's PyTorch code. Run it as a module, with torch installed."""

import json
import pathlib

import torch
import transformers

from tests.nn.pretrained import tiny_encoders


def record(family, settings):
    classifies = "id2label" in settings
    kind = transformers.AutoModelForSequenceClassification if classifies else transformers.AutoModel
    model = kind.from_config(transformers.AutoConfig.for_model(family, **settings)).eval()
    shapes = {name: list(value.shape) for name, value in model.state_dict().items()}
    model.load_state_dict({name: torch.tensor(value) for name, value in tiny_encoders.make_weights(shapes).items()})

    def inputs(*texts):
        encoding = tiny_encoders.make_tokenizer(family).encode(*texts)
        return {"input_ids": torch.tensor([encoding.ids]), "token_type_ids": torch.tensor([encoding.type_ids])}

    means = torch.stack([model.base_model(**inputs(text))[0][0].mean(0) for text in tiny_encoders.TEXTS])
    recorded = {"vectors": torch.nn.functional.normalize(means)}
    if classifies:
        recorded["labels"] = torch.cat([model(**inputs(*pair)).logits for pair in tiny_encoders.PAIRS]).softmax(1)
    return {"shapes": shapes} | {name: value.double().round(decimals=6).tolist() for name, value in recorded.items()}


if __name__ == "__main__":
    recorded = {family: record(family, settings) for family, settings in tiny_encoders.CONFIGS.items()}
    text = json.dumps({"transformers": transformers.__version__, **recorded})
    pathlib.Path(__file__).with_name("encoders.json").write_text(text + "\n")
