"""The DuckDB extension that the package carries."""

from pathlib import Path

from pennon._errors import NotFoundError


def duckdb_extension_path() -> str:
    """The file to load into a DuckDB connection that allows unsigned extensions.

    >>> db = duckdb.connect(config={"allow_unsigned_extensions": True})
    >>> db.load_extension(pennon.duckdb_extension_path())
    """
    path = Path(__file__).absolute().with_name("pennon.duckdb_extension")
    if not path.is_file():
        raise NotFoundError(
            "this package was built without the DuckDB extension,"
            " which needs Linux and a C++ compiler"
        )
    return str(path)
