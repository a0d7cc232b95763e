import pathlib
import random

import pytest

from exrec_jax.data.corpus.format import Corpus, open_corpus
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA, ReviewFile
from exrec_jax.data.preparing import ledger
from exrec_jax.data.updating.revision import revise
from exrec_jax.system.errors import InputError

RELEASED = pathlib.Path(__file__).parents[2] / "release" / "stored_format2"
LONG = (
    "The strap is sturdy, and it has carried my bricks up the hill to the kiln on each day of this wet and windy year."
)


def row(user, item, rating, text, day=None, status="approved", **more):
    date = f"2024-03-{day:02}" if day else ""
    return {"user": user, "item": item, "rating": rating, "text": text, "date": date, "status": status, **more}


ANN, BOB = row("ann", "bag", 5, LONG, 10), row("bob", "bag", 4, "The zip is smooth.", 20)
GUEST = row("", "cap", 5, "Maria said that the brim is very wide and stiff.", 25)
HELD = [ANN, row("ann", "cap", 2, "The brim is flimsy.", 11), BOB, row("007", "cap", 4, "", 21), GUEST]


def numbered(rows, first=101):
    return [{"review_id": number, **row} for number, row in enumerate(rows, first)]


def test_a_new_review_is_kept_whole_and_as_a_training_clause(start):
    run = start(HELD).update([row("cy", "mug", 5, "It came today. The handle is comfortable.")])
    assert (run.counts, run.said("text", user="cy")) == ({"added": 1}, ["It came today. The handle is comfortable."])
    assert run.corpus.splits["train"]["text"][-1].as_py() == "the handle is comfortable"
    assert not any(map(len, run.lost.values()))


@pytest.mark.parametrize(
    ("later", "outcome", "rating"),
    [
        (row("bob", "bag", 1, "The zip is awful.", 21), "edited", 1),
        (row("bob", "bag", 1, "The zip is awful."), "edited", 1),
        (row("bob", "bag", 1, "The zip is awful.", 19), "repeated", 4),
        (row("bob", "bag", 4, "The zip is smooth.", 28), "repeated", 4),
        (row("bob", "bag", "", "", 28), "repeated", 4),
    ],
)
def test_only_a_later_and_different_review_replaces_a_held_one(start, later, outcome, rating):
    run = start(HELD).update([later])
    assert (run.counts, run.said("rating", user="bob")) == ({outcome: 1}, [rating])
    assert [clause["rating"] for clause in run.corpus.splits["train"].to_pylist() if clause["user"] == "bob"] == [
        rating
    ]
    assert len(run.lost["train"]) == (outcome == "edited")


def test_an_export_of_ratings_alone_erases_no_text(start):
    assert start(HELD).update([{name: BOB[name] for name in BOB if name != "text"}]).counts == {"repeated": 1}


def test_an_export_that_has_lost_all_its_text_is_refused(start):
    rows = [row(f"u{n}", "bag", 5, "Good.") for n in range(6)]
    with pytest.raises(InputError, match=r"6 reviews.*--columns text="):
        start(rows).update([row | {"text": ""} for row in rows])


def test_each_held_anonymous_review_answers_for_one_in_the_export(start):
    stars = row("", "bag", 3, "")
    run = start([*HELD, stars]).update([stars, stars])
    assert run.counts == {"repeated": 1, "added": 1}
    assert len(set(run.said("review"))) == 7


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("[name removed] said that the brim is very wide and stiff.", "edited"),
        ("M**** said that the brim is very wide and stiff.", "edited"),
        ("A friend said that the brim is very wide and stiff.", "edited"),
        ("", "edited"),
        ("The brim is very soft.", "added"),
    ],
)
def test_a_moderator_s_edit_is_told_from_another_guest_s_review_of_that_day(start, text, outcome):
    assert start(HELD).update([GUEST | {"text": text}]).counts == {outcome: 1}
    assert start(HELD).update([GUEST, GUEST | {"text": text}]).counts == {"repeated": 1, "added": 1}


@pytest.mark.parametrize("ids", [list, numbered])
@pytest.mark.parametrize(("status", "returns"), [("pending", True), ("unpublished", False), ("spam", False)])
def test_only_a_review_that_waits_for_a_moderator_comes_back(start, ids, status, returns):
    run = start(ids([BOB, ANN])).update(ids([BOB | {"status": status}]))
    assert run.counts == {"withdrawn": 1} and "smooth" not in run.everything()
    assert len(run.update(ids([BOB])).said("text", user="bob")) == returns
    again = BOB | {"text": "The new zip is fine.", "date": "2024-04-01"}
    assert run.update(ids([again])).said("text", user="bob") == [again["text"]]


@pytest.mark.parametrize(("status", "shown"), [("pending", 1), ("no", 1), ("rejected", 0)])
def test_a_review_that_was_never_shown_may_be_approved_unless_it_was_rejected(start, status, shown):
    assert len(start([ANN, BOB | {"status": status}]).update([BOB]).said("text", user="bob")) == shown


@pytest.mark.parametrize("change", [{"user": ""}, {"user": "[deleted]"}, {"date": ""}, {"text": "[removed]"}])
def test_a_takedown_finds_its_review_though_the_row_has_changed(start, change):
    assert start(HELD).update([BOB | {"status": "deleted"} | change]).said("text", user="bob") == []


@pytest.mark.parametrize("ids", [list, numbered])
@pytest.mark.parametrize("status", ["pending", "no"])
def test_an_old_export_does_not_undo_an_approval(start, ids, status):
    old, new = ids([ANN, BOB | {"status": status}]), ids([ANN, BOB, GUEST])
    assert len(start(old).update(new).update(old).said("text")) == 3
    assert start(old).update(new).update(ids([ANN, BOB | {"status": status}, GUEST])).said("text", user="bob") == []


def test_a_review_that_may_have_been_taken_down_again_goes(start):
    hidden, waiting = ([ANN, BOB | {"status": status}] for status in ("unpublished", "pending"))
    assert start(hidden).update([ANN, BOB]).update(hidden).said("user") == ["ann"]
    assert start([ANN, BOB]).update(waiting).update([ANN, BOB]).update(waiting).said("user") == ["ann"]


@pytest.mark.parametrize("column", ["Courriel", "E-Mail-Adresse"])
def test_addresses_are_known_under_any_name_and_in_later_exports(start, column):
    rows = [row(f"u{n}", "bag", 5, f"Good {n}.", **{column: f"p{n}@example.com"}) for n in range(5)]
    run = start(rows).update([rows[0] | {"user": "", "item": "cap"}]).update(forget=["Pia <P0@example.com>"])
    assert run.said("user") == ["u1", "u2", "u3", "u4"]


@pytest.mark.parametrize(("column", "stay"), [("customer_id", False), ("email", True)])
def test_an_update_hides_the_addresses_by_which_format_2_named_guests(start, column, stay):
    run = start([*HELD, row("kim@example.com", "bag", 4, "The strap is sturdy.", 5)])
    info = run.corpus.info | {"reading": {"roles": {"user": column}}}
    run.corpus = Corpus(run.corpus.splits, info, {}, ReviewFile.of([run.corpus.reviews.select(REVIEW_SCHEMA.names)]))
    assert ("@" in run.update(remove=["cap"]).everything()) == stay and len(run.said("user")) == 3
    assert run.update(forget=["kim@example.com"]).said("user") == ["ann", "bob"]


TIMED = row("00701", "bag", 4, "The velvet lining is soft.") | {"date": "2024-03-14 10:11:12"}
EARLIER, LATER = {"date": "2024-03-13 23:11:12"}, {"date": "2024-03-14 12:11:12"}


@pytest.mark.parametrize("user", ["00701", ""])
@pytest.mark.parametrize("change", [EARLIER, {"date": "2024-03-14"}, {"user": "", "text": "", "rating": ""}])
def test_a_takedown_finds_its_review_in_another_zone_or_by_its_second_alone(start, user, change):
    review = TIMED | {"user": user}
    assert "velvet" not in start([ANN, review]).update([review | change | {"status": "spam"}]).everything()


@pytest.mark.parametrize(
    "change", [LATER, {"user": "701"}, {"user": ""}, {"user": "", "text": "<p>The velvet lining is soft.</p>"}]
)
def test_a_takedown_holds_though_the_row_is_exported_otherwise(start, change):
    assert "velvet" not in start([ANN, TIMED | {"status": "spam"}]).update([TIMED | change]).everything()


@pytest.mark.parametrize(
    "change", [EARLIER, {"date": ""}, {"item": "BAG"}, {"user": "701", "item": "cap", "text": "More velvet."}]
)
def test_an_erasure_holds_though_the_row_is_exported_otherwise(start, change):
    run = start([ANN, TIMED]).update(forget=["00701"])
    assert "velvet" not in run.update([TIMED | {"user": "deleted-8831"} | change]).everything()


def test_an_erased_customer_s_earlier_words_stay_out_and_another_s_like_them_do_not(start):
    run = start([ANN, TIMED]).update([row("00701", "bag", 1, "It tore.", 28)]).update(forget=["00701"])
    others = [row("cy", "bag", 1, "It tore.", 27), row("di", "bag", 4, TIMED["text"], 20)]
    assert run.update([TIMED | {"user": ""}, *others]).said("user") == ["ann", "cy", "di"]


def test_a_takedown_that_names_no_review_is_reported(start, caplog):
    assert start(HELD).update([row("", "bag", "", "", status="deleted")]).counts == {}
    assert "--withdraw" in caplog.text


def test_a_redaction_is_known_without_a_date(start):
    run = start([ANN, GUEST | {"date": ""}])
    assert run.update([GUEST | {"date": "", "text": GUEST["text"].replace("Maria", "[name]")}]).counts == {"edited": 1}


def test_a_reply_is_known_in_an_export_without_the_review_that_it_answers(start):
    reply = row("shop", "bag", 5, "Thank you.", 28, parent_id=101)
    assert start(numbered([ANN | {"parent_id": 0}])).update(numbered([reply], 102)).counts == {}


def test_reviews_with_ids_go_by_them(start):
    second = BOB | {"text": "My second one tore.", "date": "2024-03-22"}
    run = start(numbered([BOB, second, GUEST]))
    run.update(numbered([row("", "", "", "", status="deleted"), second, row("", "cap", 1, "Not so.", 27)]))
    assert run.said("review", "text") == [("102", second["text"]), ("103", "Not so.")]


def test_ids_that_only_number_the_rows_are_refused(start):
    with pytest.raises(InputError, match=r"ID '101'.*--columns review="):
        start(numbered(HELD)).update(numbered([row("cy", "mug", 5, "Fine.")]))


@pytest.mark.parametrize("ids", [list, numbered])
@pytest.mark.parametrize("target", [BOB, GUEST])
def test_a_withdrawn_review_never_returns(start, ids, target):
    run = start(ids(HELD))
    withdraw = run.said("review", text=target["text"])
    assert run.update(withdraw=withdraw).counts == {"withdrawn": 1}
    edited = [BOB | {"text": "Edited.", "date": "2024-05-01"} if row is BOB is target else row for row in HELD]
    for export in (HELD, ids(edited), numbered(HELD)):
        assert len(run.update(export, withdraw=withdraw).said("text")) == 4


def test_later_updates_apply_keep_and_a_row_of_another_kind_takes_nothing_down(start):
    marked = [
        {name: cell for name, cell in row.items() if name != "status"} | {"status_id": 1, "shop": 1} for row in HELD
    ]
    run = start(marked, keep=["status_id=1", "shop=1"])
    assert run.update([marked[2] | {"shop": 2, "text": "Other.", "date": "2024-05-01"}]).counts == {}
    assert run.update([marked[2] | {"status_id": 3}]).counts == {"withdrawn": 1}
    with pytest.raises(InputError, match=r"status_id=1, which no row has.*'approved'"):
        run.update([row | {"status_id": "Approved"} for row in marked])


def test_a_guest_who_opens_an_account_and_a_second_sam_are_as_in_training(start):
    def by(name, address, item):
        return {"author": name, "email": f"{address}@example.com", "item": item, "rating": 5, "text": "Good."}

    first, later = [by("", "kim", "bag"), by("Sam", "s1", "bag")], [by("Kim", "kim", "cap"), by("Sam", "s2", "bag")]
    for run in (start(first).update(later), start(first + later)):
        assert run.said("item", user="Kim") == ["bag", "cap"] and len(set(run.said("user"))) == 3
        with pytest.raises(InputError, match="several people"):
            run.update(forget=["Sam"])
        assert len(run.update(forget=["s1@example.com"]).said("user")) == 3


def test_an_address_that_two_accounts_share_erases_only_one(start):
    rows = [
        row | {"email": "home@example.com" if row["user"] in ("ann", "bob") else f"{n}@example.com"}
        for n, row in enumerate(HELD)
    ]
    assert len(start(rows).update(forget=["bob"]).update(rows).said("text", user="ann")) == 2


def test_an_edit_of_a_held_out_review_stays_held_out_and_so_do_later_ones_by_time(start):
    run = start("../clean.csv")
    user, item = run.said("user", "item", split="test")[0]
    assert run.update([row(user, item, 1, "The lid is bad.")]).said("split", user=user, item=item) == ["test"]
    run = start("../clean.csv", split="time")
    run.update([row("cy", "p1", 5, "") | {"date": "2020-01-01"}, row("di", "p1", 5, "") | {"date": "2025-01-01"}])
    assert run.said("user", "split")[-2:] == [("cy", "train"), ("di", "test")]


def test_a_forgotten_user_goes_with_the_copies_of_her_words_and_never_returns(start):
    run = start([*HELD, row("eve", "cap", 3, LONG.upper())]).update(forget=[" ann "])
    assert (run.counts, run.said("rating", "text", user="eve")) == ({"dropped": 2, "copies": 1}, [(3, "")])
    later = [*HELD[:2], row("", "bag", 5, LONG), row("", "mug", 5, LONG)]
    assert run.update(later).counts == {"suppressed": 3, "added": 1}
    assert "bricks" not in run.everything() and "'ann'" not in run.everything()


def test_a_removed_item_goes_with_its_title_and_never_returns(start):
    titled = [row | {"item_title": row["item"].title()} for row in HELD]
    run = start(titled).update(remove=["cap"]).update(titled)
    assert (set(run.said("item")), run.corpus.titles) == ({"bag"}, {"bag": "Bag"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forget": ["Ann"]}, "Did you mean 'ann'"),
        ({"forget": ["7"]}, "Did you mean '007'"),
        ({"forget": ["ann,bob"]}, "argument of its own"),
        ({"forget": ["zed"], "only_ids": True}, "no review or event has the user 'zed'"),
        ({"withdraw": ["17"], "only_ids": True}, "no review has the ID '17'"),
        ({"remove": ["bag", "cap"]}, "No review with a rating would be left"),
    ],
)
def test_a_slip_does_not_pass_for_an_erasure(start, change, message):
    with pytest.raises(InputError, match=message):
        start(HELD).update(**change)


def test_a_corpus_of_format_2_meets_an_export_with_ids_and_keeps_out_what_it_forgot(tmp_path):
    header, *lines = (RELEASED / "reviews.csv").read_text().splitlines()
    (tmp_path / "ids.csv").write_text(
        "\n".join([f"review_id,{header}", *(f"{n},{line}" for n, line in enumerate(lines))])
    )
    old = open_corpus(RELEASED / "updated" / "corpus")
    new, counts, lost = revise(old, [tmp_path / "ids.csv"])
    assert +counts == {"repeated": 148, "suppressed": 20} and not any(map(len, lost.values()))
    assert new.reviews["text"] == old.reviews["text"] and new.digest == old.digest
    assert sum(review.isdigit() for review in new.reviews["review"].to_pylist()) == 148


def test_only_the_rows_that_a_change_may_touch_are_looked_at(start, monkeypatch):
    run, made = start(), []
    monkeypatch.setattr(ledger, "Row", lambda *cells, row=ledger.Row: made.append(cells) or row(*cells))
    run.update([row("new", "p1", 5, "The cork is tight.", 1)], forget=["u41"])
    assert {cells[0] for cells in made} == {"new", "u41"}


class Shop:
    """A plain model: every review that was ever written, as the shop now has it."""

    def __init__(self, draw, ids):
        self.draw, self.ids, self.reviews, self.clock, self.erased, self.withdrawn = draw, ids, [], 0, set(), set()

    def words(self):
        self.clock += 1
        date = f"2024-{1 + self.clock // 28:02}-{1 + self.clock % 28:02}"
        return {"rating": self.draw.randint(1, 5), "text": f"The part number {self.clock} is good.", "date": date}

    def write(self):
        person, item = self.draw.randrange(9), f"i{self.draw.randrange(4)}"
        if person in self.erased or any((old["person"], old["item"]) == (person, item) for old in self.reviews):
            return
        # One in three has no account, and one in three of those leaves no address.
        email = f"p{person}@example.com" if person < 8 else ""
        user = f"u{person}" if person < 6 and self.draw.random() < 0.8 else "Guest"
        status = self.draw.choice(["approved"] * 4 + ["pending"])
        self.reviews.append({"person": person, "user": user, "email": email, "item": item, "status": status})
        self.reviews[-1] |= self.words() | {"review_id": 100 + len(self.reviews)}

    def change(self, review):
        if review["status"] == "pending":
            review["status"] = "approved"
        elif review["status"] == "approved":
            takedown = {"status": self.draw.choice(["spam", "deleted"]), "text": self.draw.choice(["", review["text"]])}
            choices = [takedown, {"text": review["text"].replace("part ", "")}, {"text": ""}]
            review |= self.draw.choice(choices + [self.words()] * 2 * bool(self.ids or review["email"]))

    def export(self, reviews):
        return [
            {name: cell for name, cell in row.items() if name not in ("person", "review_id" * (not self.ids))}
            for row in reviews
        ]

    def standing(self):
        kept = (
            row for row in self.reviews if row["person"] not in self.erased and row["review_id"] not in self.withdrawn
        )
        return list(kept)


@pytest.mark.parametrize("seed", range(12))
def test_after_any_changes_a_run_holds_what_training_on_the_shop_s_final_state_would(start, seed):
    draw = random.Random(seed)
    shop, anchor = (
        Shop(draw, ids=seed % 2),
        {"person": 99, "user": "u99", "email": "", "item": "i9", "status": "approved"},
    )
    shop.reviews.append(anchor | shop.words() | {"review_id": 100, "rating": 5})
    for _ in range(10):
        shop.write()
    sent = [shop.export(shop.reviews)]
    run = start(sent[0], rating_scale=(1, 5))
    for _ in range(8):
        before, change = [dict(review) for review in shop.reviews], {}
        for review in draw.sample(shop.reviews[1:], 3):
            shop.change(review)
        shop.write()
        if draw.random() < 0.2:
            shop.erased.add(person := draw.randrange(8))
            change["forget"] = [f"p{person}@example.com"]
        target = draw.choice(before[1:])
        if draw.random() < 0.3 and target["text"] and (found := run.said("review", text=target["text"])):
            shop.withdrawn.add(target["review_id"])
            change["withdraw"] = found
        changed = [review for review in shop.reviews if review not in before or review["person"] == 99]
        sent.append(shop.export(draw.choice([changed, shop.reviews])))
        run.update(sent[-1], *draw.sample(sent, draw.randrange(3)), **change)

    def held(run):
        return sorted(run.said("item", "rating", "text", "time"))

    published = [row for row in shop.standing() if row["status"] == "approved"]
    assert [row[:3] for row in held(run)] == sorted((row["item"], row["rating"], row["text"]) for row in published)
    assert held(run) == held(start(shop.export(shop.standing()), rating_scale=(1, 5)))
    assert len(set(run.said("review"))) == len(published) and "@" not in run.everything()
