import json
import re
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from genesel._utils import resources
from genesel._utils.errors import DownloadError, InputError
from genesel.biology.annotation import annotate, describe_sources
from genesel.biology.enrichment import compute_enrichment
from genesel.knowledge import mygene
from genesel.knowledge.genes import resolve

GO = {
    "BP": [
        {"id": "GO:0000001", "term": "denied", "evidence": "IDA", "qualifier": "NOT involved_in"},
        {"id": "GO:0000002", "term": "adhesion", "evidence": "IDA", "qualifier": "involved_in"},
        {"id": "GO:0000002", "term": "adhesion", "evidence": "TAS", "qualifier": "involved_in"},
    ],
    "MF": {"id": "GO:0000003", "term": "binding", "evidence": "IPI", "qualifier": "enables"},
}
ZYX = {"_id": "7791", "entrezgene": "7791", "symbol": "ZYX", "name": "new name", "summary": "Text.", "go": GO}
HITS = {"7791": [ZYX], "X95735": [ZYX], "shared_at": [{"_id": n, "symbol": f"HBA{n}"} for n in "12"]}
ALIASES = {"ESP-2": [ZYX], "7791": [{"symbol": "WRONG"}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        terms = re.findall(r'"([^"]*)"', form["q"][0])
        self.server.requests.append(terms)
        self.server.species = form["species"][0]
        known = ALIASES if form["scopes"] == ["alias"] else HITS
        rows = [{"query": term, **hit} for term in terms for hit in known.get(term, [{"notfound": True}])]
        step = self.server.responses.pop(0) if self.server.responses else 200
        if step == "hang":
            self.server.finished.wait(5)
            return
        body = step if isinstance(step, str) else json.dumps(rows)
        self.send_response(200 if isinstance(step, str) else step)
        self.send_header("Content-Length", str(len(body)))
        if step == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback mygene. `responses` lists the statuses or bodies of its next replies."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.responses, server.delays, server.finished = [], [], [], threading.Event()
        monkeypatch.setenv("GENESEL_MYGENE_URL", f"http://127.0.0.1:{server.server_port}/v3")
        monkeypatch.setenv("GENESEL_CACHE", str(tmp_path))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(mygene.time, "sleep", lambda seconds: seconds and server.delays.append(seconds))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_misses_and_several_hits_are_joined_on_the_query_and_cached(server):
    expected = {
        "shared_at": "HBA1 /// HBA2",
        'a","7791': "",
        "X95735_at": "ZYX",
        "ESP-2": "ZYX",
        "7791": "ZYX",
        "": "",
    }
    assert mygene.genes_of(expected).to_dict() == expected
    assert (len(server.requests), server.species) == (2, "human")
    assert mygene.genes_of(expected).to_dict() == expected
    assert len(server.requests) == 2
    mygene.genes_of(["7791"], species="mouse")
    assert server.species == "mouse"


@pytest.mark.parametrize(("responses", "delays"), [([429], [7]), ([500, 503], [1, 2]), (["hang"], [1])])
def test_transient_failures_are_retried_with_back_off(server, monkeypatch, responses, delays):
    if "hang" in responses:
        monkeypatch.setattr(resources, "TIMEOUT", 1.0)
    server.responses = list(responses)
    assert mygene.genes_of(["7791"]).tolist() == ["ZYX"]
    assert server.delays == delays


@pytest.mark.parametrize(
    ("responses", "cause"),
    [
        ([500] * 4, "500"),
        ([400], "400"),
        (["<html>"], "not a list"),
        (['{"a": 1}'], "not a list"),
        (["[]"], "not a list"),
    ],
)
def test_failed_batch_keeps_earlier_batches_cached(server, monkeypatch, responses, cause):
    monkeypatch.setattr(mygene, "BATCH_SIZE", 1)
    server.responses = [200, *responses]
    with pytest.raises(DownloadError, match=f"1 of 2.*{cause}"):
        mygene.genes_of(["7791", "X95735"])
    server.requests.clear()
    assert mygene.genes_of(["7791", "X95735"]).tolist() == ["ZYX", "ZYX"]
    assert server.requests == [["X95735"]]


def test_no_request_is_sent_by_default_or_offline(server, monkeypatch):
    assert annotate(["ZYX"])["source"].tolist() == ["snapshot"]
    monkeypatch.setattr(mygene, "is_url_allowed", lambda url: False)
    assert "GENESEL_OFFLINE" in describe_sources(annotate(["ZYX"], mygene=True))
    assert server.requests == []


def test_annotation_merges_mygene_with_the_snapshot(server):
    table = annotate(["ZYX", "TP53", "shared_at"], mygene=True)
    columns = ["description", "summary", "processes", "functions"]
    assert table.loc[0, columns].tolist() == ["new name", "Text.", "adhesion", "binding"]
    assert table["source"].tolist() == ["mygene.info", "snapshot", ""]
    assert table.loc[2, ["symbol", "other_genes"]].tolist() == ["", "HBA1, HBA2"]


def test_annotation_is_complete_when_the_service_fails(server):
    server.responses = [500] * 4
    table = annotate(["ZYX"], mygene=True)
    assert table.drop(columns="source").equals(annotate(["ZYX"]).drop(columns="source"))
    assert "500" in describe_sources(table)


def test_corrupt_cache_does_not_prevent_queries(server, tmp_path):
    (tmp_path / "mygene.sqlite").write_text("not a database" * 100)
    assert mygene.genes_of(["7791"]).tolist() == ["ZYX"]


def test_row_numbers_are_not_sent_as_entrez_ids(server):
    names = [str(number) for number in range(1, 2001)]
    assert not mygene.genes_of(names).any()
    assert not resolve(names[500:], mygene=True)["symbol"].any()
    assert server.requests == []


def test_mouse_symbols_are_not_queried_as_human_genes(server, monkeypatch):
    monkeypatch.setitem(HITS, "Actb", [{"symbol": "ACTB"}])
    assert mygene.genes_of(["Actb", "7791"], "human").tolist() == ["", "ZYX"]


def test_queries_carry_the_species(server, monkeypatch):
    monkeypatch.setitem(HITS, "1415670_at", [{"symbol": "Copg1"}])
    features = resolve(["1415670_at"], species="Mus musculus", mygene=True)
    assert features.loc[0, ["symbol", "matched_by", "human_ortholog"]].tolist() == [
        "Copg1",
        "mygene",
        "COPG1",
    ]
    assert server.species == "mouse"
    mygene.genes_of(["Tp53", "RT1-Ba"])
    assert server.species == "rat"
    annotate(["ACT1", "TDH3", "CDC28"], mygene=True)
    assert server.species == "559292"
    with pytest.raises(InputError, match="taxon id"):
        mygene.genes_of(["ACTB"], "Ovis aries")


def test_mouse_genes_get_their_own_annotations(server, monkeypatch):
    names = ["Trp53", "Actb", "Gapdh", "Cd4", "Myc", "Sox2"]
    for index, entrez in enumerate(resolve(names)["entrez"]):
        term = {"id": "GO:0006915" if index < 3 else "GO:0007155", "term": "own term", "evidence": "IDA"}
        monkeypatch.setitem(HITS, entrez, [{"entrezgene": entrez, "go": {"BP": term}}])
    assert annotate(names[:1], mygene=True).loc[0, ["processes", "functions"]].tolist() == ["own term", ""]
    result = compute_enrichment(names[:3], names, mygene=True)
    assert result.terms.set_index("term").loc["GO:0006915", "p_value"] == pytest.approx(1 / 20)
    assert "mygene.info" in result.source
    assert "ortholog" not in result.describe_finding()


def test_unusable_proxy_setting_is_a_download_error(server, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks9://127.0.0.1:{server.server_port}")
    with pytest.raises(DownloadError, match="proxy"):
        mygene.genes_of(["7791"])


@pytest.mark.parametrize("damage", ["file", "row"])
def test_a_corrupt_cache_is_ignored(server, damage):
    mygene.genes_of(["7791"])
    path = resources.get_cache_directory() / "mygene.sqlite"
    if damage == "file":
        path.write_bytes(path.read_bytes()[:4096] + b"x" * 8192)
    else:
        with closing(sqlite3.connect(path)) as cache, cache:
            cache.execute("UPDATE answers SET hits = '[{'")
    assert mygene.genes_of(["7791"]).tolist() == ["ZYX"]
