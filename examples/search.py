"""Load documents, index them, stream changes, and search by words, a vector and both.

Run it with `python examples/search.py`. It needs only Pennon, and downloads nothing:
the documents are the paragraphs of Python's own language reference.
"""

import re
import tempfile
import zlib
from pathlib import Path
from pydoc_data.topics import topics

import pennon

LENGTH = 64


def embed(text: str) -> list[float]:
    """Stands in for a model. Texts that share runs of letters get near vectors."""
    vector = [0.0] * LENGTH
    for run in re.findall(r"(?=([a-z]{4}))", text.lower()):
        code = zlib.crc32(run.encode())
        vector[code % LENGTH] += 1 if code & LENGTH else -1
    return vector


def document(key: int, topic: str, text: str) -> dict[str, object]:
    return {"id": key, "topic": topic, "text": text, "vector": embed(text)}


def documents() -> list[dict[str, object]]:
    paragraphs = {
        " ".join(paragraph.split()): topic
        for topic, page in topics.items()
        for paragraph in page.split("\n\n")
        if len(paragraph) > 200
    }
    return [
        document(n, topic, text) for n, (text, topic) in enumerate(paragraphs.items())
    ]


def show(title: str, hits: pennon.Result) -> None:
    print(f"\n{title}")
    for hit in hits.to_pylist():
        rank = hit.get("_score", hit.get("_distance"))
        print(f"  {rank:6.3f}  {hit['topic']:<16} {hit['text'][:60]}")


def main(path: Path) -> None:
    pennon.sql(
        f"CREATE TABLE '{path}'"
        f" (id BIGINT PRIMARY KEY, topic VARCHAR, text VARCHAR, vector FLOAT[{LENGTH}])"
    )
    table = pennon.open(path)
    table.merge(documents())
    table.create_index("text", "inverted")
    table.create_index("vector", "ivf_rq", metric="cosine")

    question = "raising an exception inside a generator"
    vector = embed(question)
    show("By words", table.search(question, limit=3))
    show("By a vector", table.search(vector=vector, limit=3))
    show("By both", table.search(question, vector=vector, limit=3))
    in_topic = table.search(question, vector=vector, where="topic = 'try'", limit=3)
    show("By both, in one topic", in_topic)

    # Each change is searched as soon as it is acknowledged. No index is rebuilt.
    with table.writer() as writer:
        note = "Raising an exception inside a generator ends it."
        writer.upsert([document(-1, "note", note)])
        show("After an upsert", table.search(question, vector=vector, limit=3))
        writer.delete([-1])
        show("After a delete", table.search(question, vector=vector, limit=3))

    table.compact()
    sql = """
        SELECT topic, text, _score
        FROM pennon_hybrid('docs', 'text', $words, 'vector', $vector) LIMIT 3
    """
    params = {"words": question, "vector": vector}
    show("After compact, in SQL", pennon.sql(sql, params, docs=table))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "docs.lance"))
