"""Datasets in Azure Blob Storage, as Azurite emulates it, beside pylance."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pytest

from support.oracle import assert_identical, by_id
from support.tables import events, parquet


@pytest.fixture
def url(azure):
    container = uuid4().hex
    azure.create_container(container)
    return f"az://{container}/t.lance"


def stored(azure, url):
    return lance.dataset(url, storage_options=azure.options)


def test_every_command(pennon, duck, azure, url):
    def run(*arguments):
        return pennon.run(*arguments, *azure.flags())

    def read():
        return by_id(pennon.query(f"SELECT * FROM '{url}'", *azure.flags()))

    source = parquet(events(range(900)))
    run("import", source, url, "--key", "id", "--rows-per-fragment", 300)
    run("sql", f"DELETE FROM '{url}' WHERE id < 10")
    run("upsert", parquet(events(range(800, 1000), "new")), url, "--no-maintenance")
    expected = [events(range(10, 800)), events(range(800, 1000), "new")]
    expected = pa.concat_tables(expected)
    assert_identical(read(), expected)
    scan = f"pennon_scan('{url}', storage_options := {azure.options})"
    assert duck.run(f"SELECT count(*) FROM {scan}") == [(990,)]
    for command in ("flush", "compact", "check"):
        run(command, url)
    run("vacuum", url, "--older-than", "0s")
    assert_identical(read(), expected)
    dataset = stored(azure, url)
    dataset.validate()
    assert len(dataset.versions()) == 1
    assert_identical(by_id(dataset.to_table()), expected)


def test_a_file_of_several_blocks(pennon, azure, url):
    rows = pa.table({"x": np.random.default_rng(1).integers(1 << 62, size=2_500_000)})
    options = ("--rows-per-fragment", len(rows), *azure.flags())
    pennon.run("import", parquet(rows), url, *options)
    assert_identical(stored(azure, url).to_table(), rows)


def test_racing_writers_lose_nothing(pennon, azure, url):
    lance.write_dataset(events([0]), url, storage_options=azure.options)

    def append(number):
        source = parquet(events([number]), f"{number}.parquet")
        pennon.run("import", source, url, "--mode", "append", *azure.flags())

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(1, 7)))
    assert_identical(by_id(stored(azure, url).to_table()), events(range(7)))


def test_bad_settings(pennon, azure, url):
    wrong = pennon.attempt(
        "info", url, *azure.flags(azure_storage_account_key="d3Jvbmch")
    )
    assert "access denied" in wrong.errors
    assert "d3Jvbmch" not in wrong.errors
    pennon.refuses("info", url, *azure.flags(), naming="no Lance dataset")
    absent = "az://absent/t.lance"
    pennon.refuses("info", absent, *azure.flags(), naming="container does not exist")
    flags = azure.flags(azure_storage_account_name="a\nb")
    pennon.refuses("info", url, *flags, naming="account_name ASCII")
    flags = azure.flags(azure_storage_endpoint="127.0.0.1:1")
    pennon.refuses("info", url, *flags, naming="endpoint URL")


def test_google_cloud_is_built_in_too(pennon, duck):
    options = {"base_url": "127.0.0.1:1", "skip_signature": "true"}
    flags = [f"--storage-option={key}={value}" for key, value in options.items()]
    pennon.refuses("info", "gs://b/t.lance", *flags, naming="endpoint URL")
    with pytest.raises(duckdb.Error, match="endpoint must be"):
        duck.run(f"FROM pennon_scan('gs://b/t.lance', storage_options := {options})")
