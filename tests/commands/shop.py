"""A small shop's export, in which each customer keeps to one kind of product."""

import csv
import random

KINDS = {"bag": ["strap", "zip", "pocket"], "mug": ["handle", "lid", "finish"], "amp": ["tone", "sound", "speaker"]}
HEADER = ["Customer ID", "SKU", "Product name", "Stars", "Review", "Date"]
# A customer whose ID and words are found nowhere else.
PRIVATE = "zq-private-71"
PRIVATE_WORDS = ("marmalade", "periwinkle")


def rows():
    chance, made = random.Random(0), []
    for user in range(30):
        kind = list(KINDS)[user % 3]
        for number in chance.sample(range(7), 4):
            stars, opinion = chance.choice([(5, "excellent"), (5, "great"), (4, "good"), (2, "poor")])
            text = f"The {chance.choice(KINDS[kind])} is {opinion}."
            made.append(
                [f"00{user}", f"{kind}{number}", f"Café {kind} {number}", stars, text, f"2025-03-{user + 1:02}"]
            )
    for number, word in enumerate(PRIVATE_WORDS * 2):
        text = f"The {word} {KINDS['bag'][number % 3]} is excellent."
        made.append([PRIVATE, f"bag{number}", f"Café bag {number}", 5, text, "2025-04-01"])
    return made


def write(path, lines):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=";").writerows([HEADER, *lines])
    return str(path)
