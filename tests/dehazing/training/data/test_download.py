import http.server
import threading

import pytest

from dehazing import DehazingError
from dehazing.training.data.download import fetch_nyu


@pytest.fixture
def server(tmp_path, monkeypatch, nyu_mat):
    """A loopback mirror of NYU, whose attributes set its response."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.request_count += 1
            self.send_response(server.status)
            if server.content_length:
                self.send_header("Content-Length", server.content_length)
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.request_count = 0
    server.status = 200
    server.body = nyu_mat.read_bytes()
    server.content_length = len(server.body)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("DEHAZING_NYU_URL", f"http://127.0.0.1:{server.server_port}/nyu.mat")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_nyu_is_downloaded_once_with_progress_bar(server, capsys):
    assert fetch_nyu() == fetch_nyu()
    assert fetch_nyu().read_bytes() == server.body
    assert server.request_count == 1
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "response",
    [
        {"body": b"half"},
        {"status": 404, "truncated_length": 10},
        {"body": b"<html>Sign in</html>", "content_length": 20},
        {"content_length": None, "truncated_length": 5000},
    ],
)
def test_failed_download_leaves_no_file(server, tmp_path, response):
    server.body = server.body[: response.get("truncated_length")]
    vars(server).update(response)
    with pytest.raises(DehazingError, match="could not download"):
        fetch_nyu()
    assert not list((tmp_path / "dehazing").iterdir())


def test_offline_error_names_url_and_cache_path(server, tmp_path, command):
    server.shutdown()
    server.server_close()
    status, _, (line,) = command("drnet.train", f"--workdir={tmp_path}/run")
    assert status == 1
    assert "/nyu.mat" in line
    assert str(tmp_path / "dehazing/nyu_depth_v2_labeled.mat") in line
