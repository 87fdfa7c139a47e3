import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from elmstream import Client
from elmstream.errors import InvalidInput, Unavailable


class Live(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"status": "live"}')

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def https(tmp_path_factory):
    """The URL of a server, and the file of its CA, which has no key usage extension."""
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    (folder / "names").write_text("subjectAltName=IP:127.0.0.1")
    for command in (
        f"{request} -x509 -subj /CN=ca -keyout ca.key -out ca.pem",
        f"{request} -subj /CN=server -keyout key.pem -out request.pem",
        "openssl x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names "
        "-out cert.pem",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    with HTTPServer(("127.0.0.1", 0), Live) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"https://127.0.0.1:{server.server_port}", str(folder / "ca.pem")
        server.shutdown()


def test_a_plain_ca_is_trusted_under_the_defaults_of_python_3_13(https, monkeypatch):
    url, ca = https
    create = ssl.create_default_context

    def strict(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    monkeypatch.setenv("SSL_CERT_FILE", ca)
    with Client(url) as client:
        assert client.health(ready=False) == {"status": "live"}


def test_an_unknown_ca_is_refused_without_retries(https, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    retried = []
    with (
        Client(https[0], on_retry=retried.append) as client,
        pytest.raises(Unavailable, match=r"certificate .* SSL_CERT_FILE"),
    ):
        client.health()
    assert not retried


def test_a_missing_ca_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(InvalidInput, match="SSL_CERT_FILE"):
        Client("https://127.0.0.1:1")


def test_plain_http_loads_no_certificates(monkeypatch, service):
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_: pytest.fail("loaded"))
    with Client(service.url) as client:
        assert client.health(ready=False) == {"status": "live"}
