import csv
import gzip
import io
import itertools
import json
import random
import shutil

import pytest

import exrec_jax
from exrec_jax.compare import main as compare
from exrec_jax.evaluation.matching import TextForm
from exrec_jax.score import main as score
from tests.evaluation.metrics.corpora import corpus_of, hotel_corpus
from tests.reporting.made_runs import make_run, prediction_rows

IDS = ("user", "item", "explanation")
ROWS = prediction_rows(hotel_corpus())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("runs") / "ours")


def write(path, rows, columns=IDS):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def typeset(rows):
    return [row | {"explanation": row["explanation"].capitalize() + "."} for row in rows]


def table(capsys, *arguments):
    status = compare([*map(str, arguments), "--format", "csv"])
    out, err = capsys.readouterr()
    assert status == 0, err
    return {row["run"]: row for row in csv.DictReader(io.StringIO(out)) if row["history"] == "all"}, err


def refusal(capsys, *arguments, command=compare):
    assert command(list(map(str, arguments))) == 2
    out, err = capsys.readouterr()
    assert not out
    return err


def test_a_runs_answers_shuffled_and_typeset_score_as_the_run_does(run, tmp_path, capsys):
    rows = [*typeset(ROWS), {"user": "other", "item": "i1", "explanation": "x", "reference": "y"}]
    random.Random(0).shuffle(rows)
    file = write(tmp_path / "theirs.v2.csv.gz", rows, (*IDS, "reference", "predicted_rating"))
    found, err = table(capsys, file, run, "--metrics", "all", "--against", "ours", "--by-history")
    ours, theirs = found["ours"], found["theirs.v2"]
    for name in json.loads((run / "eval/test/scores.json").read_text())["scores"].keys() - {"text_ppl"}:
        assert theirs[name] == ours[name], name
    assert (theirs["sees"], theirs["text_ppl"], theirs["bleu4_p"]) == ("unknown", "", "1.0")
    assert "left out 1 others" in err and "put 80 explanations in the corpus's form" in err and "Warning" not in err


def test_files_alone_get_the_floors_of_a_run(run, tmp_path, capsys):
    file = write(tmp_path / "theirs.csv", ROWS, (*IDS, "predicted_rating"))
    assert "--corpus" in refusal(capsys, file)
    alone, ours = table(capsys, file, "--corpus", run / "corpus")[0], table(capsys, run)[0]
    for floor in ours.keys() - {"ours"}:
        assert alone[floor] == ours[floor]
    assert alone["theirs"]["bleu4"] == ours["ours"]["bleu4"]


def test_a_run_without_its_corpus_needs_the_same_one(run, tmp_path, capsys):
    bare = shutil.copytree(run, tmp_path / "bare", ignore=shutil.ignore_patterns("corpus"))
    file = write(tmp_path / "bare.csv", ROWS)
    assert "--corpus" in refusal(capsys, bare, file)
    assert {"bare", "bare.csv"} <= table(capsys, bare, file, "--corpus", run / "corpus")[0].keys()


def test_a_file_takes_the_runs_protocol_and_word_limit(tmp_path, capsys):
    run = make_run(tmp_path / "ours", protocol="standard", max_words=4)
    found, _ = table(capsys, run, write(tmp_path / "theirs.csv", ROWS), "--metrics", "bleu4", "polarity")
    assert found["theirs"]["bleu4"] == found["ours"]["bleu4"] and found["theirs"]["protocol"] == "standard"
    assert 0 < float(found["theirs"]["polarity"]) < 1


def test_files_find_their_splits_and_only_seeds_and_splits_share_a_row(tmp_path, capsys):
    paths = []
    for split in (1, 2):
        paths.append(make_run(tmp_path / f"ours-split{split}", split_index=split))
        paths.append(write(tmp_path / f"theirs_split{split}.csv", prediction_rows(hotel_corpus(split_index=split))))
    found, _ = table(capsys, *paths)
    assert (found["theirs"]["runs"], found["theirs"]["lift"]) == ("2", found["ours"]["lift"])
    assert "different splits" in refusal(capsys, *paths[:3])
    versions = [write(tmp_path / f"gpt-{version}.csv", ROWS) for version in (3, 4)]
    assert {"gpt-3", "gpt-4"} <= table(capsys, paths[0], *versions)[0].keys()


@pytest.mark.parametrize(
    ("cells", "words", "expected"),
    [
        (["nothing"], [], "nothing"),
        (["Rating; feature"], [], "feature, rating"),
        (["", "nothing", "['reference']"], [], "reference"),
        ([""], [], "unknown"),
        ([""], ["sees=nothing"], "nothing"),
        (["rating"], ["sees=nothing"], "rating"),
        (["rating"], ["sees=feature,opinion"], "feature, opinion, rating"),
    ],
)
def test_a_file_declares_what_it_saw_and_no_declaration_hides_another(run, tmp_path, capsys, cells, words, expected):
    rows = [row | {"sees": cell} for row, cell in zip(ROWS, itertools.cycle(cells))]
    files = [write(tmp_path / f"llm-seed{seed}.csv", rows, (*IDS, "sees")) for seed in (0, 1)]
    row = table(capsys, run, *files, *words)[0]["llm"]
    assert (row["sees"], row["runs"]) == (expected, "2")


def test_a_declaration_is_checked_shown_as_such_and_passed_on_by_score(run, tmp_path, capsys):
    file = tmp_path / "llm.jsonl"
    file.write_text("".join(json.dumps(row | {"sees": ["rating"]}) + "\n" for row in ROWS))
    assert compare([str(run), str(file)]) == 0 and "as declared, and was not checked" in capsys.readouterr().out
    assert score([str(file), "--json"]) == 0 and json.loads(capsys.readouterr().out)["sees"] == ["rating"]
    assert "sees cannot be 'stars'. Write nothing, or any of rating" in refusal(capsys, run, file, "sees=stars")


def test_one_answer_serves_all_rows_of_its_pair(run, tmp_path, capsys):
    pairs = {(row["user"], row["item"]): row | {"explanation": "fine"} for row in ROWS}
    assert len(pairs) < len(ROWS)
    assert table(capsys, run, write(tmp_path / "a.csv", pairs.values()))[0]["a"]["rows"] == "80"
    assert "lacks" in refusal(capsys, run, write(tmp_path / "b.csv", pairs.values(), (*IDS, "reference")))


def test_missing_rows_are_named(run, tmp_path, capsys):
    gone = (ROWS[3]["user"], ROWS[3]["item"])
    rows = [row for row in ROWS if (row["user"], row["item"]) != gone]
    file, named = write(tmp_path / "a.csv", rows), f"of the 80 test rows: user {gone[0]!r}, item {gone[1]!r}"
    assert f"lacks {80 - len(rows)} {named}" in refusal(capsys, run, file)
    assert named in refusal(capsys, file, "--corpus", run / "corpus", command=score)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([row | {"user": row["user"][1:]} for row in ROWS], IDS, "and 70 more. Check that it answers"),
        ([*ROWS, ROWS[0] | {"explanation": "else"}], IDS, "rows with different answers for user"),
        (ROWS, ("reference", "explanation"), "Every row needs the columns user, item and explanation"),
        ([ROWS[0] | {"item": ""}], IDS, "line 2: the item is empty"),
        ([], IDS, "no rows"),
    ],
)
def test_a_file_that_cannot_be_matched_is_refused(run, tmp_path, capsys, rows, columns, message):
    assert message in refusal(capsys, run, write(tmp_path / "a.csv", rows, columns))


def test_other_references_and_gaps_in_ratings_are_warned_of(run, tmp_path, capsys):
    rows = [ROWS[0] | {"reference": "something else", "predicted_rating": None}, *ROWS[1:]]
    found, err = table(capsys, run, write(tmp_path / "a.csv", rows, (*IDS, "reference", "predicted_rating")))
    assert "other references than the corpus in 1 rows" in err and "no predicted_rating in 1 rows" in err
    assert (found["a"]["rmse"], found["a"]["bleu4"]) == ("", found["ours"]["bleu4"])


@pytest.mark.parametrize(
    ("usual", "given", "expected"),
    [
        ("it is n't bad", "It isn’t GOOD, really!", "it is n't good , really"),
        ("it is n't bad", "One two three four five six seven.", "one two three four five six"),
        ("it is n't bad", "the <unk> is good", "the <unk> is good"),
        ("it is n't bad", "By J.K. Rowling.", "by j.k. rowling"),
        ("it is n't bad", " ", ""),
        ("it is n't bad .", "It's good.", "it 's good ."),
        ("it isn't bad, really", "It's good, really.", "it's good, really"),
        ("It isn't bad.", "It's  good, really.", "It's good, really."),
    ],
)
def test_text_takes_the_form_that_the_corpus_has(usual, given, expected):
    corpus = corpus_of([("u", "i", 5.0, text, "") for text in [usual] * 19 + ["by j.k. rowling"]])
    assert TextForm(corpus, 6)(given) == expected


def test_score_looks_references_up_in_the_corpus(run, tmp_path, capsys):
    file = write(tmp_path / "a.csv", typeset(ROWS), (*IDS, "predicted_rating"))
    assert "add --corpus" in refusal(capsys, file, command=score)
    assert score([str(file), "--corpus", str(run / "corpus"), "--json"]) == 0
    stored = json.loads((run / "eval/test/scores.json").read_text())["scores"]
    assert json.loads(capsys.readouterr().out)["scores"] | {"text_ppl": 5.0} == stored


@pytest.mark.parametrize(
    ("rows", "columns", "warning"),
    [
        (ROWS, (*IDS, "reference"), None),
        (ROWS[:50], (*IDS, "reference"), "it lacks 30 of the 80 test rows: user"),
        (ROWS[:50], ("explanation", "reference"), "it has 50 rows, and the test split has 80"),
        (ROWS + ROWS[:2], (*IDS, "reference"), "2 of its rows are repeated"),
        (typeset(ROWS), (*IDS, "reference"), "80 of 80 explanations have capitals"),
        ([ROWS[0] | {"explanation": "so " * 16}, *ROWS[1:]], (*IDS, "reference"), "1 of 80 explanations are longer"),
    ],
)
def test_score_takes_a_file_with_references_as_given_and_says_how_it_differs(
    run, tmp_path, capsys, rows, columns, warning
):
    assert score([str(write(tmp_path / "a.csv", rows, columns)), "--corpus", str(run / "corpus"), "--json"]) == 0
    out, err = capsys.readouterr()
    assert warning in err if warning else not err
    texts = ([row[key] for row in rows] for key in ("reference", "explanation"))
    assert json.loads(out)["scores"]["bleu1"] == exrec_jax.score(*texts)["bleu1"]
