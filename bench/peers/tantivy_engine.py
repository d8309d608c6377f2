"""Tantivy, with an analyzer like Lance's for English."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tantivy
from tantivy import Filter

from bench.peers.searcher import HITS, Hits, Search, Searcher

ANALYZER, STOP_WORDS = "english", "stop-words.json"
LONGEST_TOKEN = 40
HEAP_BYTES = 1 << 30
"""Enough for the corpus to become one segment, which is the fastest to search."""


def register_analyzer(index: tantivy.Index, folder: Path) -> None:
    stop_words = json.loads((folder / STOP_WORDS).read_text())
    analyzer = (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        .filter(Filter.remove_long(LONGEST_TOKEN))
        .filter(Filter.lowercase())
        .filter(Filter.custom_stopword(stop_words))
        .filter(Filter.stemmer("english"))
        .filter(Filter.ascii_fold())
    )
    index.register_tokenizer(ANALYZER, analyzer.build())


def write_index(
    folder: Path, rows: Iterable[dict[str, Any]], stop_words: list[str]
) -> None:
    """Like Lance's by default, the index has no positions."""
    folder.mkdir()
    (folder / STOP_WORDS).write_text(json.dumps(stop_words))
    schema = (
        tantivy.SchemaBuilder()
        .add_integer_field("id", fast=True)
        .add_text_field("text", tokenizer_name=ANALYZER, index_option="freq")
        .build()
    )
    index = tantivy.Index(schema, str(folder))
    register_analyzer(index, folder)
    writer = index.writer(HEAP_BYTES, num_threads=1)
    for row in rows:
        writer.add_document(tantivy.Document.from_dict(row, schema))
    writer.commit()
    writer.wait_merging_threads()


class Tantivy(Searcher):
    def open_searched(self, path: str) -> None:
        self.index = tantivy.Index.open(path)
        register_analyzer(self.index, Path(path))
        self.searcher = self.index.searcher()

    def searching(self, **options: Any) -> Search:
        def search(words: str) -> object:
            query = self.index.parse_query(words, ["text"])
            # Counting the matches would keep it from skipping blocks.
            hits = self.searcher.search(query, HITS, count=False).hits
            return self.searcher.fast_field_values("id", [at for _, at in hits]), hits

        return search

    def unpack(self, found: Any) -> Hits:
        ids, hits = found
        return ids, [score for score, _ in hits]
