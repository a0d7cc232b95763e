"""Headers modelled on shops' exports and public dumps. In each, U, I, R and T mark the four right columns."""

import pytest

from exrec_jax.data.readers.columns import REQUIRED, assign_roles
from exrec_jax.data.readers.rows import column_key
from exrec_jax.system.errors import InputError

HEADERS = {
    "woocommerce": "comment_ID, I=comment_post_ID, U=comment_author_email, comment_author, T=comment_content, R=rating",
    "shopify": "I=product_handle, state, R=rating, title, U=author, email, location, T=body, reply, created_at",
    "judge.me": "id, title, T=body, R=rating, I=product_handle, U=reviewer.id, reviewer.email, reviewer.name, curated",
    "yotpo": "Review ID, R=Review Score, T=Review Message, Comment Content, U=Reviewer Email, I=Product ID",
    "yotpo api": "id, R=score, T=content, I=product_id, U=user.user_id, user.display_name, comment.content",
    "magento": "review_id, I=entity_pk_value, U=nickname, title, T=detail, R=rating",
    "prestashop": "id_product_comment, I=id_product, U=id_customer, customer_name, title, T=content, R=grade",
    "trustpilot": "Review Id, U=Review Consumer User Id, Review Title, T=Review Content, R=Review Stars, I=Product SKU",
    "trustpilot api": "R=stars, T=text, U=consumer.id, consumer.displayName, I=businessUnit.id, companyReply.text",
    "schema.org": "U=author.name, I=itemReviewed.sku, R=reviewRating.ratingValue, T=reviewBody",
    "datafiniti": "id, I=asins, name, reviews.id, R=reviews.rating, T=reviews.text, reviews.title, U=reviews.username",
    "snap amazon": "I=product/productId, product/title, U=review/userId, R=review/score, T=review/text",
    "beeradvocate": "beer/name, I=beer/beerId, review/taste, R=review/overall, U=review/profileName, T=review/text",
    "tripadvisor": "ratings.value, R=ratings.overall, T=text, author.username, U=author.id, I=offering_id",
    "steam": "I=app_id, U=author.steamid, author.num_reviews, T=review, R=voted_up",
    "goodreads": "I=book_id, author_id, U=reviewer_name, R=rating, T=review_text",
    "two authors": "I=ISBN, Author, U=Review Author, R=Stars, T=Review",
    "book object": "I=book.id, book.author.id, book.rating, book.description, U=nickname, R=score, T=message",
    "wrapped": "U=data.customer.id, I=data.product.sku, R=data.score, T=data.text, data.reply.text",
    "mongodb": "_id.$oid, U=user.$oid, I=product.$oid, R=rating.$numberInt, T=content.rendered",
    "average beside": "I=sku, rating, description, U=reviews.author, R=reviews.score, T=reviews.body",
}


def roles_of(names, empty=()):
    return assign_roles("table", {column_key(name): int(name not in empty) for name in names}, {}, timed=False)


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
def test_the_right_columns_are_found_in_either_order(header):
    cells = [cell.rpartition("=") for cell in header.split(", ")]
    marked = {mark: column_key(name) for mark, _, name in cells}
    for names in ([name for *_, name in cells], [name for *_, name in reversed(cells)]):
        roles = roles_of(names)
        assert [roles[role] for role in REQUIRED] == [marked[mark] for mark in "UIRT"]


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        ("user item product.rating text", "rating"),
        ("user item rating reply.text", "text"),
        ("seller.user_id item rating text", "user"),
        ("book.author book.id rating text", "user"),
    ],
)
def test_another_partys_field_is_not_the_reviews(names, missing):
    with pytest.raises(InputError, match=f"--columns {missing}=NAME"):
        roles_of(names.split())


def test_an_empty_column_gives_way_in_every_role():
    empty = ["user_id", "product_id", "rating", "comment"]
    roles = roles_of([*empty, "author", "sku", "score", "body"], empty)
    assert [roles[role] for role in REQUIRED] == ["author", "sku", "score", "body"]
