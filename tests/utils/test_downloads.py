"""Registered files: mirror, cache, offline switch and failed downloads, against a loopback server."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from genesel import cli
from genesel._utils import resources
from genesel._utils.errors import DownloadError

CONTENT = b"expression" * 1000


@pytest.fixture
def statuses():
    """The status codes of the first replies; 0 is a truncated body."""
    return []


@pytest.fixture
def served(tmp_path, monkeypatch, statuses):
    """Register one file for each way in which a server can answer. Returns the paths requested."""
    requested = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested.append(self.path)
            status = statuses.pop(0) if statuses else 403 if self.path == "/forbidden" else 200
            self.send_response(status or 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(
                {"/truncated": CONTENT[:99], "/changed": CONTENT.upper()}.get(self.path, CONTENT)[
                    : None if status else 99
                ]
            )

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        registry = {
            f"set/{name}": {
                "url": f"http://127.0.0.1:{server.server_port}/{name}",
                "sha256": hashlib.sha256(CONTENT).hexdigest(),
            }
            for name in ("forbidden", "truncated", "changed", "good")
        }
        monkeypatch.setattr(resources, "load_registry", lambda: registry)
        monkeypatch.setattr(resources, "DELAY", 0)
        monkeypatch.setenv("GENESEL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("GENESEL_MIRROR", str(tmp_path / "mirror"))
        yield requested
        server.shutdown()


def test_file_is_downloaded_once(served):
    assert resources.fetch("set/good").read_bytes() == resources.fetch("set/good").read_bytes() == CONTENT
    assert served == ["/good"]


def test_transient_failures_are_retried_and_the_file_has_the_default_mode(served, statuses, tmp_path):
    statuses += [503, 429, 0]
    path = resources.fetch("set/good")
    assert (path.read_bytes(), len(served)) == (CONTENT, 4)
    (tmp_path / "other").touch()
    assert path.stat().st_mode == (tmp_path / "other").stat().st_mode


@pytest.mark.parametrize(("name", "value"), [("SSL_CERT_FILE", "absent.pem"), ("NO_PROXY", "fd00::/8")])
def test_an_unusable_setting_is_named_or_harmless(served, monkeypatch, name, value):
    monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setenv(name, value)
    try:
        assert resources.fetch("set/good").read_bytes() == CONTENT
    except DownloadError as error:
        assert name in str(error)


def test_mirror_is_used_unless_its_copy_is_damaged(served, tmp_path):
    copy = tmp_path / "mirror/set/good"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(CONTENT)
    assert (resources.fetch("set/good"), served) == (copy, [])
    copy.write_bytes(CONTENT[:5])
    assert resources.fetch("set/good").read_bytes() == CONTENT


@pytest.mark.parametrize("name", ["forbidden", "truncated", "changed"])
def test_failure_names_the_file_its_url_and_its_path_and_leaves_nothing(name, served, tmp_path):
    with pytest.raises(
        DownloadError, match=rf"(?s)set/{name}.*Download http://127.*/{name} by hand.*cache/set/{name}"
    ):
        resources.fetch(f"set/{name}")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_fetch_command_goes_on_after_a_failure(served, tmp_path):
    result = CliRunner().invoke(cli.app, ["fetch"])
    assert "3 of 4 files are missing" in str(result.exception)
    assert (tmp_path / "cache/set/good").is_file()


def test_offline_opens_no_socket(tmp_path, monkeypatch):
    monkeypatch.setenv("GENESEL_CACHE", str(tmp_path))
    monkeypatch.delenv("GENESEL_MIRROR", raising=False)
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *args, **options: pytest.fail("the network was touched"))
    with pytest.raises(DownloadError, match=r"GENESEL_OFFLINE is set\. Download https://"):
        resources.fetch("leukemia/golub.RData")
