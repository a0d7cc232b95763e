"""A tiny invented shop, with markup in its IDs."""

import csv

import exrec_jax

MARKUP = "<img src=x onerror=alert(1)></script><b>\"bold\" & 'more' #?/%20</b>"
TITLES = {
    "kettle": "Steel Kettle",
    "toaster": "Crème Toaster",
    "grill": "Steel Grill with a name so long that it " + "rambles on and " * 8 + "X" * 90,
    "whisk": "Whisk",
    "whisk2": "Whisk",
    MARKUP: MARKUP,  # Preparing strips tags from a title, so this item is given none and shows its ID.
}
HANDLE = ["The handle is comfortable and stays cool.", "The handle is very comfortable to hold."]
CORD = ["The cord is too short for a kitchen.", "The cord is too short to reach a socket."]
DIAL = "The dial is smooth & easy to read."
# User, item, rating and text. Those who like the toaster like the kettle, and Gus has only the toaster.
REVIEWS = [
    ("Ann", "kettle", 5, HANDLE[0]),
    ("Bob", "kettle", 5, HANDLE[1]),
    ("Cat", "kettle", 2, CORD[0]),
    ("Dan", "kettle", 2, CORD[1]),
    ("Eve", "kettle", 1, "The handle is awful and gets hot."),
    ("Ann", "toaster", 5, DIAL),
    ("Bob", "toaster", 5, "The slots are excellent for thick bread."),
    ("Gus", "toaster", 5, "The tray is easy to clean."),
    ("Cat", "grill", 5, "The plates are excellent for steaks."),
    ("Dan", "grill", 4, "The plates are great for fish."),
    ("Eve", "whisk", 5, ""),
    ("Dan", "whisk2", 3, ""),
    (MARKUP, MARKUP, 5, "The finish is beautiful and smooth."),
    (MARKUP, "toaster", 5, "The lever is sturdy and smooth."),
]


def train(folder, without=None):
    """Returns a grounded run of every review but one user's."""
    with open(folder / "reviews.csv", "w", newline="", encoding="utf-8") as file:
        rows = [(*row, TITLES[row[1]] * (row[1] != MARKUP)) for row in REVIEWS if row[0] != without]
        csv.writer(file).writerows([("user", "item", "rating", "text", "item_title"), *rows])
    exrec_jax.train_model("small_grounded", data=folder / "reviews.csv", workdir=folder / "run")
    return folder / "run"
