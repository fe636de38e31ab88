"""Queries to mygene.info, with batches, timeouts, retries and a disk cache.

Names leave the machine only through this module, and only on the caller's request.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import NotRequired, TypedDict

import pandas as pd

from genesel._utils import resources
from genesel._utils.errors import DownloadError, InputError
from genesel._utils.resources import get_cache_directory, is_url_allowed
from genesel.knowledge.go_files import Annotations
from genesel.knowledge.identifiers import (
    ACCESSION,
    ENSEMBL,
    find_placeholders,
    get_species,
    get_taxon,
    infer_species,
    normalize_species,
    select_symbols,
)

URL = "https://mygene.info/v3"
BATCH_SIZE = 1000  # the service's limit
ID_SCOPES = "symbol,entrezgene,ensembl.gene,reporter,accession,refseq"


class Hit(TypedDict):
    """One row of the service's reply. A GO branch with one annotation is a dict, not a list."""

    query: str
    symbol: NotRequired[str]
    name: NotRequired[str]
    entrezgene: NotRequired[str]
    summary: NotRequired[str]
    go: NotRequired[dict[str, dict[str, str] | list[dict[str, str]]]]


type Hits = dict[str, list[Hit]]


def genes_of(names: Iterable[str], species: str | int | None = None) -> pd.Series:
    """The symbols of each name, joined by ` /// `, or "" for none: an `annotation` for `resolve`.

    Parameters
    ----------
    names : iterable of str
        Names that only number the features (1, 2, 3) get no gene.
    species : str or int, optional
        By default it is inferred from the names.

    Raises
    ------
    DownloadError
        If some names got no reply. The replies that did arrive are cached.
    """
    names = list(dict.fromkeys(map(str, names)))
    placeholders = find_placeholders(names, [True] * len(names))
    queries = [name for name in names if name not in placeholders]
    species = normalize_species(species) if species else infer_species(names)
    hits, failure = query_genes(queries, fields="symbol", species=species)
    if failure:
        raise DownloadError(f"mygene replied for {len(hits):,} of {len(queries):,} names: {failure}.")
    placeholders |= find_placeholders(names, [bool(hits.get(name)) for name in names])
    kept = {name: found for name, found in hits.items() if name not in placeholders}
    symbols = [
        dict.fromkeys(hit["symbol"] for hit in kept.get(name, []) if "symbol" in hit) for name in names
    ]
    return pd.Series([" /// ".join(found) for found in symbols], index=names, dtype=str)


def query_genes(names: Iterable[str], *, fields: str, species: str) -> tuple[Hits, str]:
    """The hits of each name that got a reply, and the cause of failure for the others ("" if there is none).

    Aliases are queried only for names that are no symbol or id.
    """
    if not (taxon := get_taxon(species)):
        raise InputError(f"mygene needs the NCBI taxon id of {species!r}. Pass it as `species=`.")
    options = {"fields": fields, "species": species if species in ("human", "mouse", "rat") else str(taxon)}
    terms = {name: _get_search_term(name) for name in names}
    if species == "human":  # the symbol scope ignores case, so a mouse symbol would get a human gene
        terms |= dict.fromkeys(select_symbols(terms, "mouse") - select_symbols(terms, "human"), "")
    hits, failure = _query_cached(terms.values(), options | {"scopes": ID_SCOPES})
    unmatched = [term for term, found in hits.items() if not found]
    aliases, alias_failure = _query_cached(unmatched, options | {"scopes": "alias"}, cache_only=bool(failure))
    hits = {term: found for term, found in hits.items() if found} | aliases
    return {name: hits[term] for name, term in terms.items() if term in hits}, failure or alias_failure


def get_query_names(features: pd.DataFrame) -> list[str]:
    """Each feature's Entrez id, or else its symbol, or else its name. A placeholder name is omitted."""
    names = features["name"].tolist()
    placeholders = find_placeholders(names, (features["symbol"] != "").tolist())
    return [
        entrez or symbol or ("" if name in placeholders else name)
        for entrez, symbol, name in zip(features["entrez"], features["symbol"], names, strict=True)
    ]


def fetch_go_annotations(features: pd.DataFrame) -> Annotations:
    """The GO annotations of a feature table's genes, by symbol or else name. Raises `DownloadError`."""
    species, queries = get_species(features), get_query_names(features)
    hits, failure = query_genes(queries, fields="go", species=species)
    if failure:
        raise DownloadError(f"mygene gave no GO annotations: {failure}.")
    genes = dict(
        zip(features["symbol"].where(features["symbol"] != "", features["name"]), queries, strict=True)
    )
    unique_hits = [(gene, hits[query][0]) for gene, query in genes.items() if len(hits[query]) == 1]
    return Annotations(get_go_annotations(unique_hits), species, "mygene.info")


def get_go_annotations(hits: Iterable[tuple[str | int, Hit]]) -> pd.DataFrame:
    """The GO annotations in (gene, hit) pairs: gene, term, name, branch, evidence and negated."""
    rows = [
        (gene, int(go["id"][3:]), go["term"], branch, go.get("evidence", ""), go.get("qualifier", "")[:3])
        for gene, hit in hits
        for branch, entries in hit.get("go", {}).items()
        for go in ([entries] if isinstance(entries, dict) else entries)
    ]
    table = pd.DataFrame(rows, columns=["gene", "term", "name", "branch", "evidence", "negated"])
    return table.assign(negated=table["negated"] == "NOT")


def _get_search_term(name: str) -> str:
    """mygene knows no Hu6800 probes and no versions. The client quotes terms, but escapes no quote."""
    name = " ".join(name.replace('"', " ").replace("\\", " ").split())
    if match := ACCESSION.fullmatch(name) or ENSEMBL.fullmatch(name):
        return match[1]
    return name.partition(".")[0] if name.startswith("ENS") else name


def _query_cached(
    terms: Iterable[str], options: dict[str, str], *, cache_only: bool = False
) -> tuple[Hits, str]:
    url = os.environ.get("GENESEL_MYGENE_URL") or URL
    request = json.dumps([url, {key: options[key] for key in ("scopes", "fields", "species")}])
    hits: Hits = {}
    uncached = []
    with closing(_open_cache()) as cache:
        for term in dict.fromkeys(terms):
            row = cache.execute("SELECT hits FROM answers WHERE request = ? AND term = ?", (request, term))
            if stored := row.fetchone() if term else ["[]"]:
                hits[term] = json.loads(stored[0])
            else:
                uncached.append(term)
        if uncached and not is_url_allowed(url):
            return hits, "GENESEL_OFFLINE is set"
        for start in range(0, 0 if cache_only else len(uncached), BATCH_SIZE):
            time.sleep(resources.DELAY if start else 0)
            try:
                batch_hits = _post_batch(url, uncached[start : start + BATCH_SIZE], options)
            except DownloadError as error:
                return hits, str(error)
            with cache:
                rows = [(request, term, json.dumps(found)) for term, found in batch_hits.items()]
                cache.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)
            hits |= batch_hits
    return hits, ""


def _open_cache() -> sqlite3.Connection:
    """Open the disk cache, or an in-memory one if it is unwritable or corrupt."""
    table = "CREATE TABLE IF NOT EXISTS answers (request, term, hits, PRIMARY KEY (request, term))"
    with suppress(OSError, sqlite3.Error):
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        cache = sqlite3.connect(get_cache_directory() / "mygene.sqlite", timeout=30).execute(table).connection
        is_intact = cache.execute("PRAGMA quick_check").fetchone() == ("ok",)
        if is_intact and not cache.execute("SELECT 1 FROM answers WHERE NOT json_valid(hits)").fetchone():
            return cache
    return sqlite3.connect(":memory:").execute(table).connection


def _post_batch(url: str, terms: list[str], options: dict[str, str]) -> Hits:
    """Query one batch, and join the rows on their query. A miss has a row too."""
    import mygene

    client = mygene.MyGeneInfo()
    client.url, client.delay = url.rstrip("/"), 0

    def send(http_client: object) -> Hits:
        hits: Hits = {}
        client.http_client, client.http_client_setup = http_client, True  # the default client has no timeout
        for row in client.querymany(terms, verbose=False, **options):
            hits.setdefault(row["query"], []).extend([] if row.get("notfound") else [row])
        return {term: hits[term] for term in terms}

    try:
        return resources.send_with_retries(send)
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise DownloadError("the reply was not a list of genes") from error
