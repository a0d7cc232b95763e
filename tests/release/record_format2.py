"""Made `stored_format2/` with the release that wrote format 2, commit 899871f. It runs only with that on the path:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/record_format2.py

What it recorded is a promise to that release's users, so a failing test is never a reason to run it again.
"""

import contextlib
import csv
import dataclasses
import hashlib
import json
import pathlib

import record

import exrec_jax

STORED = record.STORED = pathlib.Path(__file__).resolve().parent / "stored_format2"
PREPARE = "prepare reviews.csv --items items.csv --out corpus"
ENCODERS = {
    "lexical": "lexical",
    "english": "auto",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
GUIDANCE = 1.0  # That of small_diffusion.
COMMANDS = {
    **{
        name: f"train --config small_grounded --data corpus --workdir {name} --set grounding.encoder={encoder}"
        for name, encoder in ENCODERS.items()
    },
    "updated": "update lexical --out updated --add more.csv --forget u5 --remove pack11",
    "diffusion": record.TRAIN["diffusion"].replace("--data corpus", "--data reviews.csv"),
}


def write_table(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def answers(name):
    if name == "diffusion":
        recorded = record.answers(name, nudges=(GUIDANCE - 0.02, GUIDANCE + 0.02)) | {"resumed": record.resumed(name)}
    else:
        recorded = record.answers(name, nudges=())
    lists = {user: exrec_jax.load(name).recommend(user, 3) for user in ("u3", "u8", "stranger")}
    return recorded | {"lists": {user: list(map(dataclasses.asdict, items)) for user, items in lists.items()}}


def drop_absolute_path(run):
    """An update records where its corpus lay."""
    config, manifest = run / "config.json", record.read(run / "manifest.json")
    config.write_text(config.read_text().replace(f"{STORED}/", ""))
    manifest["checksums"]["config.json"] = hashlib.sha256(config.read_bytes()).hexdigest()
    (run / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")


def record_all():
    record.write_reviews()
    write_table("items.csv", [["item", "title"], *([f"pack{item}", f"Daypack {item}"] for item in range(12))])
    more = [["u24", "pack0", 5, "The zipper is very sturdy. It has roomy pockets.", "2025-01-02"]]
    write_table("more.csv", [["user", "item", "rating", "text", "date"], *more])
    record.exrec(PREPARE)
    record.TRAIN["diffusion"], runs = COMMANDS["diffusion"], {}
    for name, command in COMMANDS.items():
        record.exrec(command)
        if name == "diffusion":
            record.tidy(STORED / name)
        runs[name] = {"command": command, **answers(name)}
    drop_absolute_path(STORED / "updated")
    pathlib.Path("answers.json").write_text(json.dumps({"prepare": PREPARE, "runs": runs}, indent=1) + "\n")


if __name__ == "__main__":
    STORED.mkdir()
    with contextlib.chdir(STORED):
        record_all()
