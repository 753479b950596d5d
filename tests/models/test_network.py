"""Proxies and certificates."""

import os
import ssl
from types import SimpleNamespace

import httpx
import pytest

from app.models import connections
from app.models.address import proxy_for
from app.models.language_model import Fault
from tests.support.certificates import self_signed
from tests.support.mock_llm import MockLlm
from tests.support.openai_calls import client, outcome, run, settle

PROXY = "http://127.0.0.1:3128"


@pytest.fixture(autouse=True)
def plain_machine(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    connections._ssl_context.cache_clear()
    yield
    connections._ssl_context.cache_clear()


def call(url):
    model = client(SimpleNamespace(url=url))
    return run(model, settle(model))[-1]


@pytest.mark.parametrize(
    ("variables", "url", "proxy"),
    [
        ({"HTTPS_PROXY": "127.0.0.1:3128"}, "https://llm.example", PROXY),
        ({"HTTPS_PROXY": PROXY}, "http://llm.example", None),
        ({"ALL_PROXY": PROXY}, "https://llm.example", PROXY),
        ({"ALL_PROXY": "socks5://127.0.0.1:1", "https_proxy": PROXY}, "https://a.example", PROXY),
        *(
            ({"ALL_PROXY": PROXY, "NO_PROXY": exempt}, url, proxy)
            for exempt, url, proxy in [
                ("", "http://localhost:8000", None),
                ("", "http://127.0.0.2", None),
                ("", "http://[::1]", None),
                ("a.example, b.example", "http://llm.b.example:8000", None),
                ("b.example", "http://ab.example", PROXY),
                ("b.example:8000", "http://b.example:8000", None),
                ("b.example:8000", "http://b.example:9000", PROXY),
                ("a.example,*", "http://b.example", None),
                ("http://b.example", "http://b.example:8000", None),
                ("http://b.example", "https://b.example", PROXY),
                ("2001:db8::1", "http://[2001:db8::1]:8000", None),
            ]
        ),
    ],
)
def test_which_proxy_the_variables_name(monkeypatch, variables, url, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(httpx.URL(url)) == proxy


def test_a_proxy_with_no_scheme_carries_calls_to_other_machines_only(monkeypatch):
    with MockLlm(lambda request: "from the proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{proxy.port}")
        assert call("http://llm.invalid/v1").text == "from the proxy"
        assert outcome("direct").text == "direct"


@pytest.mark.parametrize("proxy", ["ftp://me:hush@127.0.0.1:1", "me:hush@127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch, proxy):
    monkeypatch.setenv("HTTP_PROXY", proxy)
    failure = call("http://llm.invalid/v1")
    assert (failure.fault, failure.billed) == (Fault.SETTINGS, False)
    assert "HTTP_PROXY" in failure.message and "hush" not in failure.message


@pytest.fixture
def secure(tmp_path):
    """A model behind TLS, and its certificate."""
    files, context = self_signed(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    with MockLlm(tls=context) as server:
        yield f"https://localhost:{server.port}/v1", files[0]


def test_an_unknown_certificate_is_refused(secure):
    failure = call(secure[0])
    assert (failure.fault, failure.billed) == (Fault.SETTINGS, False)
    assert "SSL_CERT_FILE" in failure.message


def test_the_file_that_the_variable_names_is_trusted_and_nothing_else(secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure[1]))
    assert call(secure[0]).text == "ok"
    assert connections._ssl_context().cert_store_stats()["x509"] == 1


def test_a_missing_certificate_file_is_named(secure, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    failure = call(secure[0])
    assert (failure.fault, failure.billed) == (Fault.SETTINGS, False)
    assert "SSL_CERT_FILE" in failure.message


def test_the_systems_store_is_trusted(secure, monkeypatch):
    # A test may not add to the machine's store, so OpenSSL is made to find it elsewhere.
    def load_store(context):
        context.load_verify_locations(secure[1])

    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", load_store)
    assert call(secure[0]).text == "ok"
