"""Real English text: the paragraphs of three Debian packages.

- `dict-gcide`: the GNU Collaborative International Dictionary of English (GPL 2+).
- `dict-wn`: WordNet 3.0, by Princeton University (the WordNet 3.0 licence).
- `linux-doc`: the Linux kernel's documentation, by its developers (mostly GPL 2).

Each package's full notice is unpacked with it, under `usr/share/doc`.
"""

import gzip
import re
import shutil
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from bench import process
from bench.config import BenchError
from bench.files import cached

BLANK_LINE = r"\n\s*\n"
UNINDENTED_LINE = r"\n(?=\S)"
SHORTEST = 60
"""In characters. Shorter paragraphs are mostly headings and markup."""


class Source(NamedTuple):
    files: str
    separator: str


SOURCES = {
    "dict-gcide": Source("usr/share/dictd/gcide.dict.dz", BLANK_LINE),
    "dict-wn": Source("usr/share/dictd/wn.dict.dz", UNINDENTED_LINE),
    "linux-doc": Source("usr/share/doc/*/Documentation/**/*.rst.gz", BLANK_LINE),
}


class Passage(NamedTuple):
    text: str
    source: str
    paragraph: int
    """Its position in its file."""


def package_with_files(source: str) -> str:
    """`linux-doc` is empty, and depends on the package for the current kernel."""
    if source != "linux-doc":
        return source
    listing = process.run(("apt-cache", "depends", source), 1).stdout.decode()
    versioned = re.search(r"linux-doc-[\d.]+", listing)
    return versioned[0] if versioned else source


def unpack(source: str, folder: Path) -> None:
    """Fetch a package's files without installing it, which needs no root."""
    if not shutil.which("apt-get"):
        groups = "`columns`, `keywords` and `vectors`"
        raise BenchError(f"the corpus needs apt-get: leave {groups} out of --only")
    try:
        with chdir(folder.parent):
            process.run(("apt-get", "download", package_with_files(source)), 1)
    except process.CommandError as error:
        raise BenchError(f"{error}`apt-get update` may help") from error
    (archive,) = folder.parent.glob("*.deb")
    process.run(("dpkg-deb", "--extract", archive, folder), 1)


def passages_of(data: Path, source: str) -> list[Passage]:
    folder = cached(data / "debian" / source, lambda path: unpack(source, path))
    files, separator = SOURCES[source]
    passages = []
    for file in sorted(folder.glob(files)):
        # The model that gives the vectors knows only English.
        if "translations" in file.relative_to(folder).parts:
            continue
        content = gzip.decompress(file.read_bytes()).decode(errors="replace")
        for number, paragraph in enumerate(re.split(separator, content)):
            text = " ".join(paragraph.split())
            if len(text) >= SHORTEST:
                passages.append(Passage(text, source, number))
    return passages


def distinct_passages(data: Path) -> list[Passage]:
    """Every source's passages in their own order, each text once."""
    by_text: dict[str, Passage] = {}
    for source in SOURCES:
        for passage in passages_of(data, source):
            by_text.setdefault(passage.text, passage)
    return list(by_text.values())
