import csv
import itertools
import pathlib

import pytest

from exrec_jax.data.corpus.format import open_corpus, write_corpus
from exrec_jax.data.preparing.preparation import prepare_corpus
from exrec_jax.data.updating.revision import revise

UPDATES = pathlib.Path(__file__).parents[2] / "faults" / "updates"


class Run:
    """A corpus, stored between updates. An export is a file of `UPDATES`, or a list of rows or files."""

    def __init__(self, folder, first, **options):
        self._folder, self._numbers = folder, itertools.count()
        self.corpus = prepare_corpus(self._file(first), folder / "corpus", **{"min_reviews": 0} | options)

    def _file(self, export):
        if isinstance(export[0], str) and not isinstance(export, str):
            return list(map(self._file, export))
        if isinstance(export, str):
            return UPDATES / export
        with (path := self._folder / f"{next(self._numbers)}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(export[0]))
            writer.writeheader()
            writer.writerows(export)
        return path

    def update(self, *exports, **change):
        revision = revise(self.corpus, list(map(self._file, exports)), **change)
        write_corpus(revision.corpus, self._folder / "corpus")
        self.corpus, self.counts, self.lost = open_corpus(self._folder / "corpus"), +revision.counts, revision.lost
        return self

    def said(self, *columns, **where):
        rows = [row for row in self.corpus.reviews.to_pylist() if where.items() <= row.items()]
        return [row[columns[0]] if len(columns) == 1 else tuple(map(row.get, columns)) for row in rows]

    def everything(self):
        """All that the corpus holds, as text."""
        tables = [self.corpus.reviews, *self.corpus.splits.values()]
        return repr([self.corpus.info, self.corpus.titles, *(table.to_pylist() for table in tables)]).lower()


@pytest.fixture
def start(tmp_path_factory):
    return lambda first="base.csv", **options: Run(tmp_path_factory.mktemp("run"), first, **options)
