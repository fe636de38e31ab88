"""One branch of GO with its annotations, as sparse matrices."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import PathLike, register_input_file
from genesel.knowledge import go_files, snapshot
from genesel.knowledge.genes import get_current_symbols, get_human_symbols
from genesel.knowledge.identifiers import get_species, get_taxon

RELATIONS = ("is_a", "part_of", "regulates", "positively_regulates", "negatively_regulates")
EVIDENCE_CODES = (
    "EXP IDA IPI IMP IGI IEP HTP HDA HMP HGI HEP IBA IBD IKR IRD ISS ISO ISA ISM IGC RCA TAS NAS IC IEA"
)
MAX_DEPTH = 100  # GO is under 20 edges deep
_load_lock = threading.Lock()

type Branch = Literal["BP", "MF", "CC"]


class GOOptions(TypedDict, total=False):
    """The keyword arguments of `load_ontology` that callers pass through."""

    branch: Branch
    relations: Iterable[str]
    evidence: Iterable[str] | None
    obo: PathLike | None
    annotations: PathLike | go_files.Annotations | None
    taxon: int | None


@dataclass(frozen=True, eq=False)
class Ontology:
    """The terms of one branch, parents before children, and the genes annotated to them."""

    terms: pd.DataFrame  # id and name
    parents: sparse.csr_array  # terms x terms
    ancestors: sparse.csr_array  # terms x terms, each term included
    genes: pd.Index
    direct: sparse.csr_array  # genes x terms
    species: str
    release: str
    annotation_counts: dict[str, int]  # how many annotations were redirected or dropped, by cause

    @cached_property
    def inherited(self) -> sparse.csr_array:
        """Genes x terms: the direct annotations and all their ancestors."""
        return self.direct @ self.ancestors

    @cached_property
    def information_content(self) -> np.ndarray:
        """For each term, -ln of the fraction of the branch's genes that it covers."""
        counts = np.bincount(self.inherited.indices, minlength=len(self.terms))
        return np.log(len(self.genes) / np.maximum(counts, 1))

    def get_rows(self, features: pd.DataFrame) -> np.ndarray:
        """Each feature's row in `direct`, or -1 if it has no annotation."""
        return match_annotated_genes(features, self.genes, self.species)


def match_annotated_genes(features: pd.DataFrame, genes: pd.Index, species: str) -> np.ndarray:
    """Each feature's index among the annotated genes of `species`, or -1.

    Human annotations apply to mouse and rat through orthologs, and to no other species. An annotation file
    can also name a gene by its Entrez id or by the feature's own name.
    """
    if species == "human" != get_species(features):
        return genes.get_indexer(get_human_symbols(features))
    rows = genes.get_indexer(features["symbol"])
    for column in ("entrez", "name"):
        if column in features and (rows < 0).any():
            rows = np.where(rows >= 0, rows, genes.get_indexer(features[column]))
    return rows


def load_ontology(
    *,
    branch: Branch = "BP",
    relations: Iterable[str] = ("is_a", "part_of"),
    evidence: Iterable[str] | None = None,
    obo: PathLike | None = None,
    annotations: PathLike | go_files.Annotations | None = None,
    taxon: int | None = None,
    species: str = "human",
) -> Ontology:
    """Load one branch of GO, once for each process.

    Parameters
    ----------
    branch : {"BP", "MF", "CC"}
    relations : list of str
        The edges to follow, for ancestors and for counts: "is_a", and any of "part_of", "regulates",
        "positively_regulates" and "negatively_regulates".
    evidence : list of str, optional
        The evidence codes to keep; by default, all. NOT, ND and root annotations are always dropped.
    obo, annotations : path, optional
        An OBO file, and a GAF or gene2go file, to replace the snapshot's. They may be gzipped.
    taxon : int, optional
        The species to read from a gene2go file; by default, that of `species`.
    """
    check_choices("GO branch", [branch], go_files.BRANCHES.values())
    relation_set = check_choices("relation", relations, RELATIONS)
    if "is_a" not in relation_set:
        raise InputError("`relations=` must include is_a, which connects each branch.")
    codes = None if evidence is None else check_choices("evidence code", evidence, EVIDENCE_CODES.split())
    obo_path = None if obo is None else register_input_file(obo).resolve()
    file_versions = () if obo_path is None else (obo_path.stat().st_mtime_ns, obo_path.stat().st_size)
    with _load_lock:
        if not isinstance(annotations, go_files.Annotations):
            annotations = load_annotations(annotations, taxon or get_taxon(species))
        return _build_ontology(branch, relation_set, codes, obo_path, annotations, file_versions)


def load_annotations(path: PathLike | None, taxon: int) -> go_files.Annotations:
    """The annotations of a GAF or gene2go file, or else of the snapshot, by current symbol."""
    if path is None:
        return _read_annotations(None, 0, ())
    file = register_input_file(path).resolve()
    return _read_annotations(file, taxon, (file.stat().st_mtime_ns, file.stat().st_size))


def check_choices(description: str, chosen: Iterable[str], known: Iterable[str]) -> frozenset[str]:
    """Return one or several values as a set. Raise `InputError` unless each is in `known`."""
    values = frozenset([chosen] if isinstance(chosen, str) else chosen)
    if unknown := values.difference(known):
        raise InputError(
            f"Unknown {description} {format_items(map(repr, unknown))}. Choose from: {', '.join(known)}."
        )
    return values


@lru_cache(maxsize=3)
def _read_annotations(path: Path | None, taxon: int, _cache_key: tuple[int, ...]) -> go_files.Annotations:
    if path is None:
        rows = snapshot.load_table("annotations").rename(columns={"entrez": "gene"})
        genes = snapshot.load_genes()["symbol"].reindex(rows["gene"]).array
        return go_files.Annotations(rows.assign(gene=genes, negated=False), "human", "")
    rows, species = go_files.read_annotations(path, taxon)
    codes, names = pd.factorize(rows["gene"])
    symbols = np.array(get_current_symbols(names, species), dtype=object)
    return go_files.Annotations(rows.assign(gene=symbols[codes]), species, path.name)


@lru_cache(maxsize=4)
def _build_ontology(
    branch: str,
    relations: frozenset[str],
    evidence: frozenset[str] | None,
    obo: Path | None,
    annotations: go_files.Annotations,
    _cache_key: tuple[int, ...],
) -> Ontology:
    redirects: dict[int, int] = {}
    if obo:
        terms, edges, redirects, release = go_files.read_obo(obo)
    else:
        terms, edges = snapshot.load_table("terms"), snapshot.load_table("edges")
        release = snapshot.get_release()
    if annotations.source or obo:
        release += f", annotations from {annotations.source or 'the snapshot'}"

    rows = annotations.rows.copy(deep=False)
    is_redirected = rows["term"].isin(redirects)
    rows.loc[is_redirected, "term"] = rows.loc[is_redirected, "term"].map(redirects).astype(int)
    drop_masks = {
        "dropped as NOT": rows["negated"],
        "dropped as ND": rows["evidence"] == "ND",
        "dropped as obsolete or unknown": ~rows["term"].isin(terms["term"]),
    }
    counts = {cause: int(mask.sum()) for cause, mask in {"redirected": is_redirected, **drop_masks}.items()}
    is_kept = ~np.any(list(drop_masks.values()), axis=0)
    is_kept = is_kept if evidence is None else is_kept & rows["evidence"].isin(evidence).to_numpy()

    terms, parents, ancestors = _build_graph(
        terms[terms["branch"] == branch], edges[edges["relation"].isin(relations)]
    )
    columns = terms.index.get_indexer(rows["term"])
    is_informative = np.isin(columns, np.flatnonzero(np.diff(parents.indptr)))  # in the branch, not its root
    is_informative &= is_kept
    if not is_informative.any():
        raise InputError(f"No gene has a {branch} annotation with these options in {release}.")
    codes, genes = pd.factorize(rows["gene"][is_informative])
    direct = _build_matrix(codes, columns[is_informative], (len(genes), len(terms)))
    labels = pd.DataFrame({"id": [f"GO:{term:07}" for term in terms.index], "name": terms["name"].to_numpy()})
    genes = genes.astype(object)
    return Ontology(labels, parents, ancestors, genes, direct, annotations.species, release, counts)


def _build_graph(
    terms: pd.DataFrame, edges: pd.DataFrame
) -> tuple[pd.DataFrame, sparse.csr_array, sparse.csr_array]:
    """The terms in topological order, and their parent and ancestor matrices."""
    terms = terms.set_index("term")
    child, parent = (terms.index.get_indexer(edges[column]) for column in ("term", "parent"))
    in_branch = (child >= 0) & (parent >= 0)
    parents = _build_matrix(child[in_branch], parent[in_branch], (len(terms), len(terms)))
    ancestors = paths = sparse.eye_array(len(terms), dtype=bool, format="csr")
    for _ in range(MAX_DEPTH):
        if not (paths := parents @ paths).nnz:
            break
        ancestors = ancestors + paths
    else:
        raise InputError("These relations form a cycle in the ontology. Use go-basic.obo, which has none.")
    order = np.argsort(np.diff(ancestors.indptr), kind="stable")
    return terms.iloc[order], parents[order][:, order], ancestors[order][:, order]


def _build_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape)
