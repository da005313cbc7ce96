import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.research.editions import editions_of
from hashrec_spark.research.fetch import DOWNLOADS, Download, fetch


def archive():
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as packed:
        packed.writestr("u.data", "1\t2\t3\t4\n" * 100)
    return saved.getvalue()


WHOLE = archive()
BODIES = {
    "whole": WHOLE,
    "cut": WHOLE[:300],
    "flipped": WHOLE.replace(b"1\t2", b"9\t2", 1),
    "page": b"<html>Moved</html>".ljust(len(WHOLE)),
}


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        body = BODIES.get(self.path.strip("/").removesuffix(".zip"))
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(WHOLE)))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def downloads(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield {n: Download(f"{address}/{n}.zip", "For tests only.") for n in (*BODIES, "gone")}
        server.shutdown()


def test_a_download_arrives_once_with_its_terms(downloads, tmp_path, caplog):
    path = fetch("whole", tmp_path / "new", downloads)
    written = path.stat().st_mtime_ns
    assert fetch("whole", tmp_path / "new", downloads).stat().st_mtime_ns == written
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == WHOLE
    assert "For tests only." in caplog.text


@pytest.mark.parametrize("name", ["cut", "flipped", "page", "gone"])
def test_a_failed_download_leaves_nothing(downloads, tmp_path, name):
    with pytest.raises(DataError, match="Could not fetch"):
        fetch(name, tmp_path, downloads)
    assert not list(tmp_path.iterdir())


def test_another_file_is_not_replaced(downloads, tmp_path):
    (tmp_path / "whole.zip").write_text("mine")
    with pytest.raises(DataError, match="in the way"):
        fetch("whole", tmp_path, downloads)
    assert (tmp_path / "whole.zip").read_text() == "mine"


def test_an_unknown_name_lists_the_known(downloads, tmp_path):
    with pytest.raises(ConfigError, match="These can: whole"):
        fetch("epinions", tmp_path, downloads)


def test_every_download_has_a_preset():
    assert all(editions_of(name) for name in DOWNLOADS)
