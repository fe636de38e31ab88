"""A user's own ontology and annotations, read through goatools into the snapshot's form."""

import contextlib
import gzip
import io
import itertools
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from genesel._utils.errors import InputError
from genesel.knowledge.identifiers import normalize_species

BRANCHES = {"biological_process": "BP", "molecular_function": "MF", "cellular_component": "CC"}
GENE2GO_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Annotations:
    """The GO annotations of one species."""

    rows: pd.DataFrame  # gene, term, evidence and negated
    species: str
    source: str  # "" for the snapshot


def read_obo(path: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict[int, int], str]:
    """An OBO file's terms, its edges, the current id of each secondary or replaced one, and its release."""
    from goatools.obo_parser import GODag

    with _open_for_goatools(path, "a complete OBO file") as (lines, write_lines):
        dag = GODag(write_lines(lines), {"relationship", "replaced_by"}, load_obsolete=True, prt=None)
    dag_terms = {
        key: term for key, term in dag.items() if key.startswith("GO:") and term.namespace in BRANCHES
    }
    current = {key: term for key, term in dag_terms.items() if key == term.item_id and not term.is_obsolete}
    if not current:
        raise InputError(f"{path} contains no GO terms. Is it an OBO file, and was its download complete?")
    terms = [(int(key[3:]), term.name, BRANCHES[term.namespace]) for key, term in current.items()]
    edges = [
        (int(key[3:]), int(parent.item_id[3:]), relation)
        for key, term in current.items()
        for relation, parents in {"is_a": term.parents, **term.relationship}.items()
        for parent in parents
        if parent.item_id in current
    ]
    release = f"GO {(dag.data_version or 'without a date').removeprefix('releases/')} ({path.name})"
    term_table = pd.DataFrame(terms, columns=["term", "name", "branch"])
    return (
        term_table,
        pd.DataFrame(edges, columns=["term", "parent", "relation"]),
        _find_redirects(dag, current),
        release,
    )


def _find_redirects(dag: Mapping[str, Any], current: Collection[str]) -> dict[int, int]:
    targets = {key: term.replaced_by or term.item_id for key, term in dag.items() if key not in current}
    return {
        int(old[3:]): int(new[3:]) for old, new in targets.items() if old.startswith("GO:") and new in current
    }


def read_annotations(path: Path, taxon: int) -> tuple[pd.DataFrame, str]:
    """A GAF or gene2go file's rows (gene, term, evidence, negated), and their species."""
    from goatools.anno.gaf_reader import GafReader
    from goatools.anno.genetogo_reader import Gene2GoReader

    if ".gmt" in path.suffixes:
        raise InputError(f"{path} holds gene sets, not GO annotations. Test them with gs.rank_gene_sets.")
    with _open_for_goatools(path, "a complete GAF or gene2go file") as (lines, write_lines):
        first = next(lines, "")
        lines = itertools.chain([first], lines)
        if first.count("\t") + 1 == GENE2GO_COLUMNS:
            plain_path = write_lines(line for line in lines if line.startswith(f"{taxon}\t"))
            records = (
                Gene2GoReader(plain_path, taxids=[taxon]).associations
                if Path(plain_path).stat().st_size
                else []
            )
            genes = [str(record.DB_ID) for record in records]
            missing = f"no annotations of taxon {taxon}. For another species, pass its NCBI id as `taxon=`"
        else:
            records = GafReader(write_lines(line for line in lines if line.strip()), prt=None).associations
            genes = [record.DB_Symbol for record in records]
            taxon = next((record.Taxon[0] for record in records if record.Taxon), 0)
            missing = "no annotations"
        rows = [
            (int(record.GO_ID[3:]), record.Evidence_Code, "NOT" in record.Qualifier) for record in records
        ]
    if not rows:
        raise InputError(f"{path} contains {missing}.")
    return pd.DataFrame(rows, columns=["term", "evidence", "negated"]).assign(gene=genes), normalize_species(
        taxon
    )


@contextlib.contextmanager
def _open_for_goatools(
    path: Path, kind: str
) -> Iterator[tuple[Iterator[str], Callable[[Iterable[str]], str]]]:
    """Yield a file's lines, and a function that writes lines for goatools, which reads only plain files.

    On a bad line goatools prints a traceback and exits; that becomes an InputError.
    """
    captured = io.StringIO()
    with (
        (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file,
        tempfile.TemporaryDirectory() as directory,
        contextlib.redirect_stdout(captured),
        contextlib.redirect_stderr(captured),
    ):

        def write_lines(lines: Iterable[str]) -> str:
            with (Path(directory) / "plain").open("w", errors="replace") as output:
                output.writelines(lines)
            return output.name

        try:
            yield iter(file), write_lines
        except (SystemExit, AssertionError, EOFError, LookupError, OSError, ValueError, zlib.error) as error:
            cause = captured.getvalue().partition("**FATAL")[2].partition(": ")[2].partition("\n")[0]
            raise InputError(f"{path} is not {kind}: {cause or repr(error)}") from error
