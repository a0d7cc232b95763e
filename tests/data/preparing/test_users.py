import pytest


def users(corpus):
    return corpus.reviews["user"].to_pylist()


def test_guests_who_share_the_id_0_are_told_apart_by_their_email(fault):
    corpus = fault("guests-share-id-0.csv")
    assert (corpus.info["users"], corpus.info["dropped"]) == (15, {})
    assert "0" not in users(corpus)


def test_without_an_email_0_is_an_id_like_any_other(fault):
    found = set(users(fault("guests-share-id-0.csv", columns="email=")))
    assert ("0" in found, len(found)) == (True, 10)


@pytest.mark.parametrize("shared", ["-1", "999999", "guest", ""])
def test_any_id_with_many_addresses_is_several_people(prepare, clean, shared):
    guests = {"u1", "u2", "u3"}
    rows = [
        {**row, "user": shared if row["user"] in guests else row["user"], "Email": f"{row['user']}@example.com".upper()}
        for row in clean
    ]
    found = set(zip((row["user"] for row in clean), users(prepare(rows)), strict=True))
    assert len(found) == len({user for _, user in found}) == 15
    assert all(user.startswith("guest-") if name in guests else user == name for name, user in found)


def test_a_guest_with_an_account_s_address_is_that_customer_and_one_with_none_is_nobody(prepare, clean):
    rows = [{**row, "email": f"{row['user']}@example.com"} for row in clean]
    rows[0]["user"] = rows[1]["user"] = "0"
    rows[2] |= {"user": "0", "email": ""}
    rows[3] |= {"user": "0", "email": "noreply@example.com"}
    assert users(prepare(rows))[:4] == [clean[0]["user"], clean[1]["user"], "", ""]


@pytest.mark.parametrize(
    "extra",
    [
        lambda n, row: {"email": f"{row['user']}-{n % 2 * int(row['user'])}@example.com"},
        lambda n, row: {"email": f"{row['item']}@example.com"},
        lambda n, row: {"reviewer_name": f"Name {n}"} if row["user"] != "0" else {},
        lambda n, row: {"author": f"Writer of {row['item']}"},
    ],
    ids=["a changed address", "the hotel's address", "changed names", "the book's author"],
)
def test_one_customer_stays_one(prepare, clean, extra):
    rows = [{**row, "user": str(int(row["user"][1:]) - 1)} for row in clean]
    named = [{"user_id": row["user"], **row, **extra(n, row)} for n, row in enumerate(rows)]
    assert users(prepare(named)) == [row["user"] for row in rows]


def test_anonymous_reviews_count_for_their_items_and_belong_to_no_user(fault, caplog):
    corpus = fault("anonymous.csv")
    assert (corpus.reviews.num_rows, users(corpus).count(""), corpus.info["anonymous"]) == (90, 30, 30)
    assert all("Anonymous" not in table["user"].to_pylist() for table in corpus.splits.values())
    assert "30 reviews are anonymous" in caplog.text


@pytest.mark.parametrize(
    "name", ["", "ANONYMOUS", "Amazon Customer", "A Google User", "[deleted]", "Anonym", "匿名", "N/A", "Shop fan"]
)
def test_other_words_for_nobody(prepare, clean, name):
    rows = [{**row, "user": name} if n % 3 == 0 else row for n, row in enumerate(clean)]
    assert users(prepare(rows)) == ["" if n % 3 == 0 else row["user"] for n, row in enumerate(clean)]


def test_a_prolific_critic_is_somebody(prepare, clean):
    more = [{**row, "user": "Pauline", "item": f"film {n}"} for n, row in enumerate(clean)]
    assert users(prepare(clean + more)).count("Pauline") == 90
