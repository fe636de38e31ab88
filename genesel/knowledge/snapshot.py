"""The bundled gene and GO tables, which `data/build_snapshot.py` writes. Each loads on first use.

The tables are cached and shared, so callers must not modify them.
"""

import json
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from genesel._utils.resources import get_bundled_path


@cache
def load_arrow_table(name: str, row_group: int | None = None) -> pa.Table:
    """Read one table or row group. `ParquetFile` avoids the slow import of `pyarrow.dataset`."""
    with pq.ParquetFile(get_bundled_path(f"data/snapshot/{name}.parquet")) as file:
        groups = range(file.num_row_groups) if row_group is None else [row_group]
        return file.read_row_groups(groups, use_threads=False)


def find_values(column: pa.ChunkedArray, values: Iterable[str]) -> pa.ChunkedArray:
    """A mask of the entries of a text column that are among `values`."""
    return pc.is_in(column, pa.array([value for value in values if value.isprintable()], column.type))


def query_keys(name: str, keys: set[str]) -> list[tuple[str, int]]:
    """The rows with these keys in a sorted (key, entrez) table. Only candidate row groups are read."""
    rows: list[tuple[str, int]] = []
    upper_bounds = _get_last_keys(name)
    for group in {bisect_left(upper_bounds, key) for key in keys} - {len(upper_bounds)}:
        # The rows of a group's last key can continue in the next group.
        for index in range(group, min(group + 1 + (upper_bounds[group] in keys), len(upper_bounds))):
            table = load_arrow_table(name, index)
            rows += zip(*table.filter(find_values(table["key"], keys)).to_pydict().values(), strict=True)
    return rows


@cache
def _get_last_keys(name: str) -> list[str]:
    metadata = pq.read_metadata(get_bundled_path(f"data/snapshot/{name}.parquet"))
    return [metadata.row_group(index).column(0).statistics.max for index in range(metadata.num_row_groups)]


@cache
def load_table(name: str) -> pd.DataFrame:
    """Read one table as a DataFrame."""
    return load_arrow_table(name).to_pandas(use_threads=False)


@cache
def load_genes(species: str = "human") -> pd.DataFrame:
    """Each gene's symbol, description and publication count by Entrez id, the most published first.

    A mouse or rat gene also has a `human_ortholog` ("" for none), whose description and count it takes.
    """
    if species == "human":
        return load_table("genes").set_index("entrez")
    genes = load_table(f"{species}_genes").set_index("entrez")
    human = load_genes().reindex(genes.pop("ortholog")).set_axis(genes.index)
    genes["description"] = ("ortholog of human " + human["description"]).fillna("")
    genes["publications"] = human["publications"].fillna(0).astype(int)
    genes["human_ortholog"] = human["symbol"].fillna("")
    return genes.sort_values("publications", ascending=False, kind="stable")


@cache
def load_expressed_genes() -> frozenset[str]:
    """The human genes that are abundant in unrelated tissues."""
    return frozenset(get_bundled_path("data/expressed_genes.txt").read_text(encoding="utf-8").split())


@cache
def get_release() -> str:
    """The snapshot's release dates, for reports."""
    dates = json.loads(get_bundled_path("data/snapshot/release.json").read_text(encoding="utf-8"))
    ontology = f"GO {dates['go']} (Gene Ontology Consortium, CC BY 4.0)"
    return f"{ontology}, NCBI Gene {dates['genes']} (bundled snapshot)"
