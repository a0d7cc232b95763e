"""Made `stored/` with release 0.1.0, commit 81148a5. It runs only with that commit on the path:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/record.py

What it recorded is a promise to that release's users, so a failing test is never a reason to run it again.
"""

import argparse
import contextlib
import csv
import dataclasses
import importlib
import inspect
import io
import json
import os
import pathlib
import random
import shlex
import shutil
import tempfile
import typing
from unittest import mock

import exrec_jax
from exrec_jax.__main__ import VERBS, main

STORED = pathlib.Path(__file__).resolve().parent / "stored"
_SHRINK = (
    "model.width=16 model.feed_forward=16 model.layers=1 model.dropout=0 data.max_words=10 eval.batch_size=16 "
    "train.batch_size=16 train.max_epochs=40 train.learning_rate=0.02 train.table_learning_rate=0.003 "
    "train.warmup_steps=5 train.plateau_limit=40 train.tensorboard=false"
)
PREPARE = "prepare reviews.csv --out corpus"
TRAIN = {
    name: f"train --config small_{name} --data corpus --workdir {name} --set {_SHRINK} {more}"
    for name, more in {
        "grounded": "train.max_steps=77",
        "diffusion": "train.max_steps=49 persona.encoder=lexical persona.sentences=2",
        "cvae": "train.max_steps=77 model.plain_widths=8 model.latent_widths=8,4",
    }.items()
}
RESUME = {"diffusion": 63, "cvae": 91}
# Each aspect's praise, then its complaints.
ASPECTS = {
    "zipper": (["The zipper is smooth", "The zipper is very sturdy"], ["The zipper is flimsy"]),
    "fabric": (["The fabric is soft", "The fabric feels really durable"], ["The fabric is too thin"]),
    "straps": (["The straps are comfortable", "It has very comfortable straps"], ["The straps are uncomfortable"]),
    "pockets": (["The pockets are roomy", "The pockets are really useful"], ["The pockets are too small"]),
    "color": (["The color is beautiful", "The color looks great"], ["The color is dull"]),
}
OPENINGS = ["I bought this for my commute.", "Took it hiking in May.", "This was a gift for my son.", "Two weeks in."]


def write_reviews():
    """Reviews of backpacks. Each pack has two strengths and a weakness, and each customer a favourite aspect."""
    dice, names = random.Random(0), list(ASPECTS)
    with open("reviews.csv", "w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["user", "item", "rating", "text", "date"])
        for user in range(24):
            for item in dice.sample(range(12), 7):
                aspects = [names[(item + step) % 5] for step in (0, 1, 3)]
                aspect = names[user % 5] if names[user % 5] in aspects else dice.choice(aspects)
                weak = aspect == aspects[2]
                ending = "I would not buy it again." if weak else "I use it every day!"
                text = f"{dice.choice(OPENINGS)} {dice.choice(ASPECTS[aspect][weak])}. {ending}"
                date = f"2024-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}"
                table.writerow([f"u{user}", f"pack{item}", dice.randint(1, 2) + (0 if weak else 3), text, date])


def exrec(command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(shlex.split(command)) == 0, command
    return output.getvalue()


def read(path):
    return json.loads(pathlib.Path(path).read_text())


def flags_of(verb):
    with mock.patch("exrec_jax.cli.run", lambda parser, *_: parser):
        parser = importlib.import_module(f"exrec_jax.{verb}").main([])
    return {
        (action.option_strings or [action.dest])[0]: {
            "nargs": action.nargs,
            "type": getattr(action.type, "__name__", "str"),
            "choices": list(action.choices or []),
            "required": action.required,
        }
        for action in parser._actions
        if not isinstance(action, argparse._HelpAction)
    }


def parameters_of(function):
    return [
        {"name": name, "kind": each.kind.name} | ({} if each.default is each.empty else {"default": each.default})
        for name, each in inspect.signature(function).parameters.items()
    ]


def configs():
    """Every shipped config's keys, and for each named choice of a key, one config that takes it."""
    loading = importlib.import_module("exrec_jax.config.loading")
    keys, choices = {}, {}
    for name in loading.shipped():
        config = loading.load_config(name)
        keys[name] = loading.keys_of(config)
        for section, part in vars(config).items():
            for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
                for value in typing.get_args(field.type) if typing.get_origin(field.type) is typing.Literal else ():
                    with contextlib.suppress(exrec_jax.InputError):
                        loading.load_config(name, {f"{section}.{field.name}": value})
                        choices.setdefault(f"{section}.{field.name}={value}", name)
    return keys, choices


def interface():
    from fastapi.testclient import TestClient

    keys, choices = configs()
    functions = {name: getattr(exrec_jax, name) for name in ("load", "prepare_corpus", "score", "train_model")}
    functions |= {f"Explainer.{n}": getattr(exrec_jax.Explainer, n) for n in ("explain", "explain_batch", "recommend")}
    client = TestClient(importlib.import_module("exrec_jax.serving.server").open_app("grounded"))
    return {
        "all": exrec_jax.__all__,
        "signatures": {name: parameters_of(function) for name, function in functions.items()},
        "explanation_fields": [field.name for field in dataclasses.fields(exrec_jax.Explanation)],
        "commands": {verb: flags_of(verb) for verb in VERBS},
        "routes": {path: list(methods) for path, methods in client.get("/openapi.json").json()["paths"].items()},
        "info": client.get("/v1/info").json(),
        "configs": keys,
        "config_choices": choices,
    }


def answers(name, nudges=(0.48, 0.52)):
    """Asks about items that the user never reviewed. An answer that a nudge changes is a near tie, and is left out."""
    with open("reviews.csv", encoding="utf-8") as file:
        reviewed = {(row["user"], row["item"]) for row in csv.DictReader(file)}
    pairs = [(f"u{user}", f"pack{item}") for user in range(24) for item in range(12)]
    chosen = random.Random(1).sample([pair for pair in pairs if pair not in reviewed], 12)
    requests = [{"user": user, "item": item} for user, item in chosen]
    requests[0]["user"] = "stranger"
    for request, rating in zip(requests[1:3], (1.0, 5.0), strict=True):
        request["rating"] = rating
    for request in requests[3:5]:
        request["keywords"] = [list(ASPECTS)[int(request["item"].removeprefix("pack")) % 5]]
    explainer = exrec_jax.load(name)
    given = explainer.explain_batch(requests)
    nudged = [exrec_jax.load(name, {"decode.guidance": nudge}).explain_batch(requests) for nudge in nudges]
    return {
        "users": explainer.users,
        "items": explainer.items,
        "answers": [
            {"request": request, "answer": dataclasses.asdict(answer)}
            for request, answer, *others in zip(requests, given, *nudged, strict=True)
            if all(other.text == answer.text for other in others)
        ],
        "unknown_item": dataclasses.asdict(explainer.explain("u0", "unheard-of")),
    }


def resumed(name):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(".", scratch, dirs_exist_ok=True)
        with contextlib.chdir(scratch):
            exrec(f"{TRAIN[name]} train.max_steps={RESUME[name]}")
            manifest, result = read(f"{name}/manifest.json"), read(f"{name}/eval/test/scores.json")
            log = [json.loads(line) for line in pathlib.Path(name, "metrics.jsonl").read_text().splitlines()]
    steps = {key: manifest[key] for key in ("resumed_from_step", "best_step")}
    return {"max_steps": RESUME[name], **steps, "last_log_line": log[-1], "scores": result["scores"]}


def tidy(run):
    """Drops the older checkpoint, for its size, and the absolute paths that Orbax writes."""
    for step in sorted((run / "checkpoints").iterdir(), key=lambda path: int(path.name))[:-1]:
        shutil.rmtree(step)
    for marker in run.rglob("commit_success.txt"):
        marker.write_text(marker.read_text().replace(f"{STORED}{os.sep}", ""))


def record():
    write_reviews()
    exrec(PREPARE)
    runs = {}
    for name, command in TRAIN.items():
        exrec(command)
        tidy(STORED / name)
        runs[name] = {"command": command, **(answers(name, ()) if name == "grounded" else answers(name))} | (
            {"resumed": resumed(name)} if name in RESUME else {}
        )
    with tempfile.TemporaryDirectory() as scratch:
        analysis = json.loads(exrec(f"analyze cvae --out {scratch}"))
    recorded = {
        "prepare": PREPARE,
        "runs": runs,
        "analyze": analysis,
        "score": json.loads(exrec("score diffusion/eval/test/predictions.jsonl --corpus corpus --json")),
        "compare": exrec("compare grounded diffusion cvae --format csv").splitlines(),
    }
    for name, contents in (("answers", recorded), ("interface", interface())):
        pathlib.Path(f"{name}.json").write_text(json.dumps(contents, indent=1) + "\n")


if __name__ == "__main__":
    STORED.mkdir()
    with contextlib.chdir(STORED):
        record()
