import gzip
import json
import subprocess
import sys

import pytest
import sacrebleu

from exrec_jax.data.corpus.format import write_corpus
from exrec_jax.evaluation.prediction_files import read_predictions
from exrec_jax.score import main
from tests.evaluation.metrics.corpora import hotel_corpus
from tests.reporting.made_runs import make_run

PAIRS = [("room, clean", "a clean room"), ("cold pool", ""), ("staff", "the staff")]
FILES = {
    "pepler.txt": "room, clean\n<bos> a clean room <eos> junk <pad>\n\ncold pool <eos>\n\n\nstaff\nthe staff",
    "peter.txt": "room, clean\nroom the\na clean room\n\ncold pool\npool\n\n\nstaff\nthe\nthe staff<pad>\n\n",
    "windows.txt": "\ufeffroom, clean\r\na clean room\r\n\r\ncold pool\r\n<eos>\r\n\r\nstaff\r\nthe staff\r\n",
    "comma.csv": 'Reference,Explanation\n"room, clean",a clean room\ncold pool,\nstaff,the staff\n',
    "semicolon.txt": "real;fake\nroom, clean;a clean room\ncold pool;\nstaff;the staff\n",
    "rows.jsonl": "".join(json.dumps({"reference": a, "explanation": b}) + "\n" for a, b in PAIRS),
}


def scored(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_rows(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert [(row["reference"], row["explanation"]) for row in read_predictions(str(tmp_path / name))] == PAIRS


def test_the_authors_logged_scores_are_reproduced(shared_data, capsys):
    scores = scored(capsys, shared_data / "scoring" / "tripadvisor-generated.txt.gz")["scores"]
    names = ["bleu1", "bleu4", "usr", *(f"rouge{kind}_{part}" for kind in "12l" for part in "prf")]
    logged = [14.8138, 0.9845, 0.6249, 18.6814, 15.2043, 15.5598, 2.2875, 1.9878, 1.9441, 16.1596, 13.8130, 12.2002]
    assert [scores[name] for name in names] == pytest.approx(logged, abs=5e-5)


@pytest.mark.parametrize("protocol", ["peter", "standard"])
def test_a_runs_predictions_score_as_its_scores_json(tmp_path, capsys, protocol):
    write_corpus(hotel_corpus(), tmp_path / "corpus")
    folder = make_run(tmp_path / "run", sees=["rating"], max_words=5, protocol=protocol) / "eval" / "test"
    stored = json.loads((folder / "scores.json").read_text())
    found = scored(capsys, folder / "predictions.jsonl", "--corpus", tmp_path / "corpus", "--protocol", protocol)
    del stored["scores"]["text_ppl"]
    assert found == {key: stored[key] for key in found}
    assert found["sees"] == ["rating"]
    assert ("tok:13a" in found["signatures"].get("bleu", "")) == (protocol == "standard")


def test_the_terminal_block_names_the_protocol_and_the_cures(tmp_path, capsys):
    (tmp_path / "generated.txt.gz").write_bytes(gzip.compress(b"a good room\na good room\n\n"))
    assert main([str(tmp_path / "generated.txt.gz"), "--extra", "polarity"]) == 0
    out = capsys.readouterr().out
    assert all(part in out for part in ("protocol peter", "100.0000", "polarity", "add --corpus"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "one\ntwo\n\nthree\n\nfive\nsix\n\n", "line 6"),
        ("a.txt", "one\ntwo\n\nthree\n", "line 4"),
        ("a.txt", "one\ntwo\n\n\nthree\nfour\n\n\n", "two blank lines"),
        ("a.txt", "", "empty"),
        ("a.csv", "truth,guess\na,b\n", "there is no reference, only 'truth', 'guess'"),
        ("a.csv", "reference,explanation\n", "no rows"),
        ("a.csv", "reference,explanation\na,b\n,c\n", "line 3: the reference is empty"),
        ("a.csv", "reference,output,generated\na,b,c\n", "both 'output' and 'generated'"),
        ("a.csv", "reference,explanation,rating\na,b,good\n", "line 2: rating is 'good'"),
        ("a.jsonl", '{"reference": "a", "explanation": "b"}\n{"reference": "a"}\n', "line 2: there is no explanation"),
        ("a.jsonl", '{"reference": ["a", "b"], "explanation": "b"}\n', "several values"),
        ("absent.txt", None, "absent.txt"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, capsys, name, content, message):
    if content is not None:
        (tmp_path / name).write_text(content)
    assert main([str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err


def test_the_commands_load_nothing_heavy_before_they_run():
    code = "import sys, exrec_jax.score, exrec_jax.compare, exrec_jax.reproduce, exrec_jax.report; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jax", "numpy", "pyarrow", "nltk"} & set(loaded)


@pytest.mark.parametrize(
    ("reference", "explanation", "tokenizer"),
    [
        ("房间很干净，早餐也很好吃", "房间很干净，早餐也很不错", "zh"),
        ("部屋はとてもきれいでした", "部屋はとてもきれいです", "char"),
        ("ห้องสะอาดมากและเงียบ", "ห้องสะอาดมากและสวย", "char"),
        ("the tea , which they call 茶 here , was very good and cheap", "the tea was very good and cheap", "13a"),
    ],
)
def test_bleu_is_sacrebleus_with_the_tokenizer_for_the_script(tmp_path, capsys, reference, explanation, tokenizer):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"reference": reference, "explanation": explanation}))
    found = scored(capsys, tmp_path / "rows.jsonl", "--protocol", "standard")
    expected = sacrebleu.corpus_bleu([explanation], [[reference]], tokenize=tokenizer).score
    assert found["scores"]["bleu4"] == pytest.approx(expected)
    assert expected > 20
    assert f"tok:{tokenizer}|" in found["signatures"]["bleu"]
    assert main([str(tmp_path / "rows.jsonl")]) == 0
    assert ("--protocol standard" in capsys.readouterr().err) == (tokenizer != "13a")
