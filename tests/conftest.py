import os
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import duckdb
import lance
import pytest
from moto.server import ThreadedMotoServer

pytest.register_assert_rewrite("support")

from bench.s3.proxy import Proxy, proxy  # noqa: E402
from bench.s3.server import Endpoint, minio  # noqa: E402
from support.azure import Azurite, azurite  # noqa: E402
from support.cli import Pennon  # noqa: E402
from support.duck import Duck, Shell  # noqa: E402
from support.oracle import Oracle  # noqa: E402
from support.pylance import Pylance, RemotePylance  # noqa: E402


def program(variable: str, config: pytest.Config) -> Path:
    path = config.invocation_params.dir / os.environ.get(variable, "")
    if not path.is_file():
        pytest.fail(f"{variable} must name a program: see tests/README.md", False)
    return path


def pytest_report_header() -> str:
    return f"S3 server: {os.environ.get('MINIO') or 'moto, since MINIO is not set'}"


@pytest.fixture(autouse=True)
def empty_folder(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> None:
    # Not `tmp_path`: it holds the test's name, which a message could match by accident.
    monkeypatch.chdir(tmp_path_factory.mktemp("t"))


@pytest.fixture(scope="session")
def pennon(pytestconfig: pytest.Config) -> Pennon:
    return Pennon(program("PENNON", pytestconfig))


@pytest.fixture(scope="session")
def extension(pytestconfig: pytest.Config) -> Path:
    return program("PENNON_DUCKDB", pytestconfig)


@pytest.fixture
def duck(extension: Path) -> Iterator[Duck]:
    with Duck.connect(extension) as connected:
        yield connected


@pytest.fixture
def duck_shell(extension: Path) -> Shell:
    return Shell(extension)


@pytest.fixture
def oracle() -> Iterator[Oracle]:
    settings = {"autoinstall_known_extensions": False, "threads": 1}
    with duckdb.connect(config={**settings}) as connection:
        yield Oracle(connection)


@pytest.fixture(scope="session")
def pylance15() -> Pylance:
    assert lance.__version__ == "15.0.0"
    return Pylance()


@pytest.fixture(scope="session")
def pylance14(pytestconfig: pytest.Config) -> Iterator[Pylance]:
    peer = RemotePylance(program("LANCE14_PYTHON", pytestconfig))
    assert peer.release() == "14.0.2"
    yield peer
    peer.close()


@pytest.fixture(params=["pylance14", "pylance15"])
def pylance(request: pytest.FixtureRequest) -> Pylance:
    """Runs the test once with each release."""
    peer: Pylance = request.getfixturevalue(request.param)
    return peer


@pytest.fixture
def peers(pylance14: Pylance, pylance15: Pylance) -> list[Pylance]:
    return [pylance14, pylance15]


@pytest.fixture(scope="session")
def s3_server(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Endpoint]:
    if os.environ.get("MINIO"):
        folder = tmp_path_factory.mktemp("minio")
        with minio(program("MINIO", pytestconfig), folder) as endpoint:
            yield endpoint
    else:
        imitation = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        imitation.start()
        yield Endpoint(imitation.get_host_and_port()[1])
        imitation.stop()


@pytest.fixture(scope="session")
def azure(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Azurite]:
    folder = tmp_path_factory.mktemp("azurite")
    with azurite(program("AZURITE", pytestconfig), folder) as server:
        yield server


@pytest.fixture
def front(s3_server: Endpoint) -> Iterator[Proxy]:
    """A proxy in front of the S3 server."""
    with proxy(s3_server) as started:
        yield started


@pytest.fixture
def url(s3_server: Endpoint) -> str:
    """A place for a dataset, in a new bucket."""
    bucket = uuid4().hex
    s3_server.files().create_dir(bucket)
    return f"s3://{bucket}/t.lance"
