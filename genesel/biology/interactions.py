"""A gene list in a protein network: partners, direct edges and bridges, against lists of the same degrees."""

import zipfile
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from genesel._utils.errors import InputError, check_integer
from genesel._utils.jit import kernel
from genesel._utils.resources import PathLike, fetch
from genesel.biology.lists import (
    GeneList,
    compute_strata,
    convert_edges,
    get_distinct_symbols,
    get_feature_table,
    get_publication_counts,
    read_edges,
    resolve_list,
)
from genesel.knowledge.identifiers import BUNDLED_SPECIES, get_species, infer_species, normalize_species

type NetworkSource = PathLike | pd.DataFrame

MAX_GENES = 500
STATISTICS = ("direct edges", "bridged pairs", "weighted bridges")


class Network:
    """An undirected network of gene symbols, without loops or repeated edges.

    Parameters
    ----------
    source : "hetio", "menche", path, or DataFrame
        A registered network, or the user's own: two columns of genes, or a STRING export.
    species : str, optional
        Of the user's own network; by default it is inferred from the genes.
    """

    def __init__(self, source: NetworkSource = "hetio", species: str | None = None) -> None:
        is_registered = isinstance(source, str) and source in ("hetio", "menche")
        species = "human" if is_registered else species
        pairs = (_read_registered(str(source)) if is_registered else read_edges(source, species)).to_numpy()
        codes, names = pd.factorize(pairs[pairs[:, 0] != pairs[:, 1]].ravel(), sort=True)
        self.genes = pd.Index(names, dtype=object)  # isin is much slower on Arrow strings
        ends = (codes, codes.reshape(-1, 2)[:, ::-1].ravel())
        self.adjacency = sparse.csr_array((np.ones(len(codes), dtype=bool), ends), shape=(len(names),) * 2)
        self.degrees = pd.Series(np.diff(self.adjacency.indptr), self.genes)
        self.species = normalize_species(species) if species else infer_species(names.tolist())
        self.publications = get_publication_counts(self.genes, self.species)

    def get_partners(self, gene: str) -> set[str]:
        """The genes that interact with this one."""
        if gene not in self.genes:
            return set()
        row = self.genes.get_loc(gene)
        return set(self.genes[self.adjacency.indices[slice(*self.adjacency.indptr[row : row + 2])]])

    def is_bridge(self, gene1: str, bridge: str, gene2: str) -> bool:
        """Whether the bridge interacts with both genes."""
        return {gene1, gene2} <= self.get_partners(bridge)

    def __repr__(self) -> str:
        return f"{self.adjacency.nnz // 2:,} interactions among {len(self.genes):,} genes"


@dataclass(frozen=True)
class Interactions:
    """The connections of a gene list in a network.

    Attributes
    ----------
    genes : DataFrame
        Each gene, its number of partners (0 if it is not in the network) and their names.
    direct : DataFrame
        gene1 and gene2 of each edge within the list.
    bridges : DataFrame
        gene1, bridge, gene2 and the bridge's number of partners, the most specific bridges first.
    test : DataFrame
        Observed, expected and p_value of the direct edges, the pairs that have a bridge, and the weighted
        bridges, where each counts 1 / its number of partners, so that hubs count for little.
    p_value : float
        For the three together: three times the smallest.
    """

    genes: pd.DataFrame
    direct: pd.DataFrame
    bridges: pd.DataFrame
    test: pd.DataFrame
    p_value: float

    def describe_test(self) -> str:
        """State the result as a predicate, with the statistic that has the smallest p-value."""
        row = self.test.loc[self.test["p_value"].idxmin()]
        return (
            f"{'' if self.p_value < 0.05 else 'not significantly '}more connected than matched random lists "
            f"(p = {self.p_value:.2g}; {row.name}: {row['observed']:.3g} against {row['expected']:.3g})"
        )

    @property
    def linked(self) -> set[str]:
        """The genes that have an edge or a bridge to another of the list."""
        return {
            gene for pairs in (self.direct, self.bridges) for end in ("gene1", "gene2") for gene in pairs[end]
        }


def load_network(source: NetworkSource, features: pd.DataFrame) -> Network:
    """Load a network for these features. A user's network has their species, unless orthologs can apply."""
    species = get_species(features)
    return Network(source, None if species in BUNDLED_SPECIES else species)


def interactions(
    genes: GeneList,
    network: Network | NetworkSource = "hetio",
    *,
    measured: GeneList | None = None,
    draws: int = 2000,
    seed: int = 0,
) -> Interactions:
    """Find how a list's genes are connected, and whether random genes would be as well.

    A random list replaces each gene by one from the same strata of degree and of publication count,
    which are a factor of 1.15 and of 1.5 wide.

    Parameters
    ----------
    genes : feature table, list of names, or path
        At most 500 genes.
    network : Network, or a source of one
        A human network applies to mouse and rat genes through their orthologs.
    measured : optional
        The genes that random lists are drawn from; by default, the whole network.
    draws : int
        The number of random lists.
    """
    features = None if measured is None else get_feature_table(measured)
    listed = resolve_list(genes, features)
    network = network if isinstance(network, Network) else load_network(network, listed)
    symbols = get_distinct_symbols(listed, network.species)
    if len(symbols) > MAX_GENES:
        raise InputError(f"Interactions take at most {MAX_GENES} genes, not {len(symbols):,}.")
    check_integer("draws", draws, 1)
    partners = {gene: network.get_partners(gene) for gene in symbols}
    pairs = list(combinations(symbols, 2))
    bridges = pd.DataFrame(
        [(a, bridge, b) for a, b in pairs for bridge in sorted(partners[a] & partners[b])],
        columns=["gene1", "bridge", "gene2"],
    )
    bridges["bridge_partners"] = network.degrees.reindex(bridges["bridge"]).to_numpy()
    test = _compare_with_random_lists(network, symbols, features, draws, seed)
    return Interactions(
        pd.DataFrame(
            [(gene, len(found), ", ".join(sorted(found))) for gene, found in partners.items()],
            columns=["gene", "partners", "partner_genes"],
        ),
        pd.DataFrame([(a, b) for a, b in pairs if b in partners[a]], columns=["gene1", "gene2"]),
        bridges.sort_values("bridge_partners", kind="stable", ignore_index=True),
        test,
        min(1.0, len(test) * float(test["p_value"].min())),
    )


def _read_registered(name: str) -> pd.DataFrame:
    if name == "hetio":
        path = fetch("interactions/hetio_protein-interactions.txt.gz")
        edges = pd.read_csv(path, sep="\t", usecols=["source_symbol", "target_symbol"]).dropna()
    else:
        path = fetch("interactions/menche2015_Datasets_S1-S4.zip")
        with zipfile.ZipFile(path) as archive, archive.open("data/DataS1_interactome.tsv") as file:
            edges = pd.read_csv(file, sep="\t", comment="#", header=None, usecols=[0, 1])
    return convert_edges(edges, "human")


def _compare_with_random_lists(
    network: Network, symbols: list[str], measured: pd.DataFrame | None, draws: int, seed: int
) -> pd.DataFrame:
    is_listed = network.genes.isin(symbols)
    candidates = network.genes if measured is None else get_distinct_symbols(measured, network.species)
    pool = np.flatnonzero(is_listed | network.genes.isin(candidates))
    # Highly published genes have been assayed against each other, so degree alone is an insufficient match.
    degree_strata = compute_strata(network.degrees.to_numpy()[pool], 1.15)
    publication_strata = compute_strata(network.publications[pool], 1.5)
    stratum = degree_strata * (publication_strata.max(initial=0) + 1) + publication_strata
    order = np.lexsort((~is_listed[pool], stratum))  # in each stratum, the list's own genes come first
    pool, stratum = pool[order], stratum[order]
    slots = np.flatnonzero(is_listed[pool])
    ends = np.searchsorted(stratum, stratum[slots], side="right")
    swaps = np.vstack([slots, np.random.default_rng(seed).integers(slots, ends, (draws, len(slots)))])
    indptr, indices = network.adjacency.indptr.astype(np.intp), network.adjacency.indices.astype(np.intp)
    counts = _count_links(indptr, indices, pool, slots, swaps).round(9)
    return pd.DataFrame(
        {
            "observed": counts[0],
            "expected": counts[1:].mean(axis=0),
            "p_value": (counts >= counts[0]).mean(axis=0),
        },
        index=pd.Index(STATISTICS, name="statistic"),
    )


@kernel
def _count_links(
    indptr: np.ndarray, indices: np.ndarray, pool: np.ndarray, slots: np.ndarray, swaps: np.ndarray
) -> np.ndarray:
    """The statistics of the genes in `slots`, after each partial shuffle of the pool."""
    counts = np.zeros((len(swaps), 3))
    last_neighbor, partner_counts = np.full(len(indptr), -1), np.zeros(len(indptr), dtype=np.int64)
    for draw in range(len(swaps)):
        for i, slot in enumerate(slots):
            pool[slot], pool[swaps[draw, i]] = pool[swaps[draw, i]], pool[slot]
        genes = pool[slots]
        partner_counts[:] = 0
        for i, gene in enumerate(genes):
            for bridge in indices[indptr[gene] : indptr[gene + 1]]:
                counts[draw, 2] += partner_counts[bridge] / (indptr[bridge + 1] - indptr[bridge])
                partner_counts[bridge] += 1
                last_neighbor[bridge] = gene
            for other in genes[:i]:
                counts[draw, 0] += last_neighbor[other] == gene
                for edge in range(indptr[other], indptr[other + 1]):
                    if last_neighbor[indices[edge]] == gene:
                        counts[draw, 1] += 1
                        break
    return counts
