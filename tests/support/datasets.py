"""Looking into datasets on disk, and tampering with them."""

import random
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import lance
import pyarrow as pa

from support.oracle import assert_identical, by_id
from support.pylance import Pylance

READER_FLAGS, WRITER_FLAGS = 9, 10  # Field numbers in the manifest's message.


def files(folder: str | Path) -> list[Path]:
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


def contents(folder: str | Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in files(folder)}


def version(path: str) -> int:
    return int(lance.dataset(path).version)


def fragment_rows(path: str) -> list[int]:
    """Stored rows, deleted ones included."""
    return [fragment.physical_rows for fragment in lance.dataset(path).get_fragments()]


def key_of(path: str) -> list[str]:
    fields = lance.dataset(path).lance_schema.fields()
    return [field.name() for field in fields if field.is_unenforced_primary_key()]


def assert_holds(peers: Iterable[Pylance], path: str, expected: pa.Table) -> None:
    """Every peer validates the dataset and finds these rows, in any order."""
    for peer in peers:
        assert_identical(by_id(peer.read(path)), by_id(expected), peer.release())


@contextmanager
def unchanged(path: str) -> Iterator[None]:
    """The block must leave the latest version as it is, and whole."""
    before = (version(path), Pylance().read(path))
    yield
    assert (version(path), Pylance().read(path)) == before


def latest_manifest(path: str) -> Path:
    # Names count down as versions count up.
    return min(Path(path, "_versions").glob("*.manifest"))


def varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def set_manifest_field(path: str, number: int, value: int | bytes) -> None:
    """Appends a protobuf field to the latest manifest. A field's last value wins."""
    if isinstance(value, int):
        field = varint(number << 3) + varint(value)
    else:
        field = varint(number << 3 | 2) + varint(len(value)) + value
    manifest = latest_manifest(path)
    data = manifest.read_bytes()
    footer = data[-16:]
    (start,) = struct.unpack_from("<Q", footer)
    message = data[start + 4 : -16] + field
    length = struct.pack("<I", len(message))
    manifest.write_bytes(data[:start] + length + message + footer)


def truncate(file: Path, fraction: float = 0.5) -> None:
    data = file.read_bytes()
    file.write_bytes(data[: int(len(data) * fraction)])


def scramble(data: bytes, rng: random.Random, last: int | None = None) -> bytes:
    """Changes three bytes, of the `last` ones if that is given."""
    changed = bytearray(data)
    for position in rng.sample(range(len(data))[-(last or len(data)) :], 3):
        changed[position] ^= rng.randrange(1, 256)
    return bytes(changed)
