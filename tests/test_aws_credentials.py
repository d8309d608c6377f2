"""Credentials that have to be fetched. Every service is on loopback."""

import hashlib
import json
import os
from datetime import timedelta
from pathlib import Path

import duckdb
import lance
import pytest

from bench.s3.server import KEY, SECRET
from support.aws import ROLE, after, issuing, signer
from support.cli import wait_until
from support.oracle import assert_rows
from support.tables import events, parquet

KEYS = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
ASSUMED = f"[default]\nrole_arn = {ROLE}\nsource_profile = base\n[profile base]\n{KEYS}"
PROCESS = "[default]\ncredential_process = cat issued.json\n"
START_URL = "http://127.0.0.1/start"
ACCOUNT = "[default]\nsso_account_id = 123456789012\nsso_role_name = reader\n"
PORTAL = f"sso_region = eu-west-1\nsso_start_url = {START_URL}\n"
SIGN_ON = f"{ACCOUNT}sso_session = work\n[sso-session work]\n{PORTAL}"


@pytest.fixture(autouse=True)
def issuer(empty_folder, s3_server, front, url, monkeypatch):
    """Also leaves a dataset at `url`, and no way to reach any other host."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    Path(".aws/sso/cache").mkdir(parents=True)
    with issuing(s3_server) as started:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", started.url)
        for service in ("", "_STS", "_SSO", "_SSO_OIDC"):
            monkeypatch.setenv(f"AWS_ENDPOINT_URL{service}", started.url)
        endpoint = front.endpoint.options["aws_endpoint"]
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        lance.write_dataset(events(range(3)), url, storage_options=s3_server.options)
        front.take_requests()
        yield started


@pytest.fixture
def key_used(pennon, front, url):
    """Runs a query, and gives the one key that signed its requests."""

    def run(*flags):
        assert_rows(pennon.query(f"SELECT sum(id) FROM '{url}'", *flags), [(3,)])
        (key,) = {signer(request.headers) for request in front.take_requests()}
        return key

    return run


def configure(text):
    Path(".aws/config").write_text(text)


def sign_on(name, lifetime=timedelta(hours=1), **more):
    """Leaves a token where `aws sso login` would."""
    token = {"accessToken": "signed-on", "expiresAt": after(lifetime), **more}
    file = hashlib.sha1(name.encode()).hexdigest()
    Path(f".aws/sso/cache/{file}.json").write_text(json.dumps(token))


def print_credentials(credentials):
    Path("issued.json").write_text(json.dumps({"Version": 1} | credentials))


def test_a_role(pennon, issuer, key_used, url, monkeypatch):
    named = ASSUMED.replace("[default]", "[profile app]\nexternal_id = ours")
    configure(f"[default]\n{KEYS}{named}")
    monkeypatch.setenv("AWS_PROFILE", "app")
    assert [key_used("--storage-option=region=us-east-1")] == issuer.keys
    (call,) = issuer.calls
    assert (call.fields["RoleArn"], call.fields["ExternalId"]) == (ROLE, "ours")
    assert signer(call.headers) == KEY
    pennon.run("import", parquet(events([3])), url, "--mode", "append")
    assert len(issuer.calls) == 2


def test_a_role_whose_source_is_its_own_profile(issuer, key_used):
    configure(f"[default]\nrole_arn = {ROLE}\nsource_profile = default\n")
    Path(".aws/credentials").write_text(f"[default]\n{KEYS}")
    assert [key_used()] == issuer.keys


@pytest.mark.parametrize(
    ("config", "name"), [(SIGN_ON, "work"), (ACCOUNT + PORTAL, START_URL)]
)
def test_single_sign_on(issuer, key_used, config, name):
    configure(config)
    sign_on(name)
    assert [key_used()] == issuer.keys
    (call,) = issuer.calls
    assert call.fields == {"account_id": "123456789012", "role_name": "reader"}
    assert call.headers["x-amz-sso_bearer_token"] == "signed-on"


def test_a_sign_on_that_has_lapsed(pennon, issuer, key_used, url):
    configure(SIGN_ON)
    pennon.refuses("info", url, naming="profile default sso")
    past = timedelta(hours=-1)
    sign_on("work", past)
    pennon.refuses("info", url, naming="profile default expired")
    client = {"clientId": "a", "clientSecret": "b", "refreshToken": "c"}
    sign_on("work", past, registrationExpiresAt=after(-past), **client)
    assert [key_used()] == issuer.keys
    assert issuer.calls[-1].headers["x-amz-sso_bearer_token"] == "renewed-sign-on"


def test_a_process(issuer, key_used):
    configure(PROCESS)
    print_credentials(issuer.issue())
    assert [key_used()] == issuer.keys


def test_the_order_of_sources(issuer, key_used, monkeypatch):
    # No source of these is disturbed by a file that the SDK can't parse.
    configure("[default]\n  output = json\n")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", issuer.url)
    assert key_used() == issuer.keys[-1]
    assert issuer.calls[-1].path.endswith("/security-credentials/instance")
    monkeypatch.delenv("AWS_METADATA_ENDPOINT")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{issuer.url}/container")
    assert key_used() == issuer.keys[-1]
    assert issuer.calls[-1].path == "/container"
    Path("identity").write_text("from-the-pod")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "identity")
    monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
    assert key_used() == issuer.keys[-1]
    assert issuer.calls[-1].fields["WebIdentityToken"] == "from-the-pod"
    configure(ASSUMED)
    assert key_used() == issuer.keys[-1]
    assert issuer.calls[-1].fields["Action"] == "AssumeRole"
    monkeypatch.delenv("AWS_WEB_IDENTITY_TOKEN_FILE")
    monkeypatch.delenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    option = f"--storage-option=metadata_endpoint={issuer.url}"
    assert key_used(option) == issuer.keys[-1]
    assert issuer.calls[-1].path.endswith("/security-credentials/instance")
    issuer.calls.clear()
    indented = KEYS.replace("aws_", "  aws_")
    Path(".aws/credentials").write_text(f"[default]\n{indented}")
    assert key_used() == KEY
    Path(".aws/credentials").unlink()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert key_used() == KEY
    assert not issuer.calls


def test_renewal(duck, issuer, front, url):
    def key_used():
        assert duck.run(f"SELECT count(*) FROM '{url}'") == [(3,)]
        return signer(front.take_requests()[-1].headers)

    configure(ASSUMED)
    # Due for renewal at once, but good for longer than any wait.
    issuer.lifetime = timedelta(minutes=4)
    first = key_used()
    wait_until(lambda: key_used() != first, 0.1)
    # A renewal that fails leaves the old credentials in use.
    issuer.refuses = True
    wait_until(lambda: key_used() and len(issuer.calls) > len(issuer.keys), 0.1)
    assert key_used() == issuer.keys[-1]


def test_a_failure_is_not_remembered(duck, issuer, url):
    configure(ASSUMED)
    issuer.refuses = True
    with pytest.raises(duckdb.Error, match="not you"):
        duck.run(f"FROM '{url}'")
    issuer.refuses = False
    assert len(duck.run(f"SELECT id FROM '{url}'")) == 3


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (ASSUMED, "AccessDenied not you"),
        (ASSUMED.replace("[profile base]", "[profile other]"), "base"),
        (f"[default]\nrole_arn = {ROLE}\n", "source_profile"),
        (PROCESS, "issued.json"),
        ("[default]\ncredential_process = echo hello\n", "parse"),
        (f"{PROCESS}nonsense\n", "parse profile file"),
    ],
)
def test_a_broken_profile(pennon, issuer, front, url, monkeypatch, config, cause):
    configure(config)
    issuer.refuses = True
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{issuer.url}/container")
    pennon.refuses("info", url, naming=f"credentials profile default {cause}")
    assert all(call.path != "/container" for call in issuer.calls)
    assert not front.requests


def test_no_credentials(pennon, issuer, front, url):
    pennon.refuses("info", url, naming="no AWS credentials skip_signature")
    assert not front.requests
    configure(ASSUMED)
    pennon.attempt("info", url, "--storage-option=skip_signature=true")
    assert "authorization" not in front.requests[0].headers
    assert not issuer.calls


def test_secrets_stay_out_of_messages(pennon, issuer, url):
    configure(ASSUMED)
    log = pennon.after("export PENNON_LOG=trace").run("info", url).errors
    assert "request" in log
    for name in ("SecretAccessKey", "SessionToken"):
        assert issuer.issued[0][name] not in log
    configure(PROCESS)
    print_credentials(issuer.issue() | {"SessionToken": "private\nword"})
    outcome = pennon.attempt("info", url)
    assert "not ASCII" in outcome.errors
    assert "private" not in outcome.errors
