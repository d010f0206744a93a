"""Certificate verification, against loopback servers that the tests start."""

import os
import shutil
import socket
import ssl
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple

import certifi
import pytest

from dehazing.io.video import live_demuxing, tls


class Certificate(NamedTuple):
    path: Path
    server_context: ssl.SSLContext


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed certificate that is valid only for 127.0.0.1."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    directory = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 2"
    command += " -subj /CN=camera -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "cert.pem", directory / "key.pem")
    return Certificate(directory / "cert.pem", context)


@pytest.fixture(scope="module")
def clip(encode_clip):
    return encode_clip(5, "matroska")


@pytest.fixture
def tls_port(certificate, clip, start_http_server, monkeypatch):
    """The port of an HTTPS server for `clip`, whose certificate is not trusted."""

    def send_clip(handler):
        handler.send_response(200)
        handler.send_header("Content-Length", str(len(clip)))
        handler.end_headers()
        handler.wfile.write(clip)

    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    return start_http_server(send_clip, certificate.server_context)


@pytest.mark.parametrize("trust_store", ["SSL_CERT_FILE", "certifi"])
def test_trusted_server_is_read(tmp_path, dehaze, monkeypatch, certificate, tls_port, trust_store):
    if trust_store == "certifi":
        monkeypatch.setattr(certifi, "where", lambda: os.fspath(certificate.path))
    else:
        monkeypatch.setenv("SSL_CERT_FILE", os.fspath(certificate.path))
    status, _, messages = dehaze(f"https://127.0.0.1:{tls_port}/a", "-o", tmp_path / "out.mp4")
    assert status == 0
    assert messages == ["5 frames dehazed, 0 dropped"]


@pytest.mark.parametrize("is_output", [False, True])
@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
def test_untrusted_certificate_is_reported(tmp_path, dehaze, clip, tls_port, scheme, is_output):
    source = tmp_path / "in.mkv"
    source.write_bytes(clip)
    url = f"{scheme}://me:secret@127.0.0.1:{tls_port}/a/b"
    arguments = (source, "-o", url) if is_output else (url, "-o", tmp_path / "out.mp4")
    status, _, (message,) = dehaze(*arguments)
    assert status == 1
    assert f"certificate of {scheme}://127.0.0.1:{tls_port} was refused" in message
    assert "secret" not in message
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("is_output", [False, True])
@pytest.mark.parametrize("scheme", ["rtsps", "rtmps"])
def test_ca_file_applies_to_rtsps_and_rtmps(
    tmp_path, dehaze, monkeypatch, certificate, clip, scheme, is_output
):
    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(certificate.path))
    source = tmp_path / "in.mkv"
    source.write_bytes(clip)
    requests = []

    def read_request():
        connection, _ = server.accept()
        with certificate.server_context.wrap_socket(connection, server_side=True) as tls_connection:
            requests.append(tls_connection.recv(16))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=read_request, daemon=True).start()
        url = f"{scheme}://127.0.0.1:{server.getsockname()[1]}/a/b"
        arguments = (source, "-o", url) if is_output else (url, "-o", tmp_path / "out.mp4")
        _, _, (message,) = dehaze(*arguments)
    assert "certificate" not in message
    assert requests[0]  # A client sends nothing to a server that it has not verified.


def test_hostname_mismatch_is_reported(tmp_path, dehaze, monkeypatch, certificate, tls_port):
    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(certificate.path))
    status, _, (message,) = dehaze(f"https://localhost:{tls_port}/a", "-o", tmp_path / "out.mp4")
    assert status == 1
    assert "does not match hostname" in message


def test_missing_ca_file_is_reported(tmp_path, dehaze, monkeypatch, tls_port):
    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(tmp_path / "missing.pem"))
    status, _, (message,) = dehaze(f"https://127.0.0.1:{tls_port}/a", "-o", tmp_path / "out.mp4")
    assert status == 1
    assert "missing.pem, which is not" in message


def test_refused_connection_is_not_a_certificate_failure(tmp_path, dehaze, closed_port):
    status, _, (message,) = dehaze(f"https://127.0.0.1:{closed_port}/a", "-o", tmp_path / "out.mp4")
    assert status == 1
    assert "Connection refused" in message


def test_certificate_failure_during_reconnection_is_reported(
    tmp_path, dehaze, monkeypatch, certificate, tls_port
):
    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(certificate.path))
    open_input = live_demuxing.open_input

    def open_without_trust(*arguments):
        monkeypatch.setattr(tls, "_get_ca_file", certifi.where)
        return open_input(*arguments)

    monkeypatch.setattr(live_demuxing, "open_input", open_without_trust)
    url = f"https://127.0.0.1:{tls_port}/a"
    status, _, messages = dehaze(url, "-o", tmp_path / "out.mp4", "--live", "--reconnect=0.3")
    assert status == 1
    assert "no connection for 0.3 s: the TLS certificate" in messages[-1]
