"""The syntax of gene identifiers, and the species that they belong to."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import pandas as pd

from genesel._utils.columns import MISSING_VALUES
from genesel.knowledge import snapshot

ENTREZ = re.compile(r"(?:LOC|\()?(\d{1,9})(?:\.0|\))?")
BRAINARRAY = re.compile(r"(\d{1,9})_at")
ENSEMBL = re.compile(r"(ENS(?:[A-Z]{3,4})?G\d{11})(?:[._].*)?")
# Alone, with a version, with the letter that marks a repeat, or at the start of a Hu6800 probe id.
ACCESSION = re.compile(r"([A-Z]\d{5}|[A-Z]{2}\d{6}|N[MR]_\d+)(?:\.\d+|[a-z]|_\w*at)?")
_NUMBERED = re.compile(r"([A-Za-z]*[|;,]?)(\d{1,9})(?:\.0)?")
_PART = re.compile(r"\(\d+\)|[^,;|()]+")
# What joins an Ensembl id and a symbol, as in ENSG00000141510_TP53 and TP53-ENSG00000141510.
_ID_JOINT = re.compile(r"^(ENS[A-Z]*G\d{11}(?:\.\d+)?)[_:-](?!at$|PAR_Y)|[_:. -](?=ENS[A-Z]*G\d{11})")
# A GFF file's prefix, a chromosome and a TaqMan assay.
_DECORATION = re.compile(r"^gene[:-]|__chr\w+$|[-_.][A-Z][a-z]\d{8}_[a-z][\dH]$")
_R_PARENTHESES = re.compile(r"\.\.(\d+)\.$")  # R writes "TP53 (7157)" as TP53..7157.
_ENTREZ_ID = re.compile(r"\(?(\d{1,9})(?:_at|\.0|\))?")
RODENTS = ("mouse", "rat")
BUNDLED_SPECIES = ("human", *RODENTS)
SAMPLE_SIZE = 2000


def split_identifiers(text: str) -> list[str]:
    """Split a compound name into symbols and ids. A number in parentheses keeps its parentheses.

    >>> split_identifiers("TP53 (7157) /// ENSG00000141510|---")
    ['TP53', '(7157)', 'ENSG00000141510']
    """
    if text.isalnum() or text == "Gt(ROSA)26Sor":  # the only bundled symbol that contains a separator
        return [] if text.lower() in MISSING_VALUES else [text]
    text = _R_PARENTHESES.sub(r"(\1)", _DECORATION.sub("", text))
    parts = map(str.strip, _PART.findall(_ID_JOINT.sub(r"\1,", text).replace("///", ",")))
    return [part for part in parts if part.lower() not in MISSING_VALUES]


def find_placeholders(
    names: Sequence[str], is_matched: Sequence[bool], min_match_rate: float = 0.8
) -> set[str]:
    """Find the names that only number the features (1, 2, 3 or F1, F2, F3), whose matches are accidental.

    Parameters
    ----------
    names : sequence of str
    is_matched : sequence of bool
        Whether each name has a gene.
    min_match_rate : float
        The fraction of numbered names that must have a gene if they are real ids.
    """
    numbered = []
    for index, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name):
            numbered.append((name, match[1], int(match[2])))
        elif index - len(numbered) > len(names) / 10:
            return set()
    if len(numbered) < 10:
        return set()
    prefix, count = Counter(prefix for _, prefix, _ in numbered).most_common(1)[0]
    if prefix == "LOC" or count < max(10, 0.9 * len(names)):
        return set()
    numbers = {name: number for name, own_prefix, number in numbered if own_prefix == prefix}
    if re.search(r"\W", prefix):  # as in peak|1
        return set(numbers)
    if len(prefix) < 2 and max(numbers.values()) <= 5 * count:  # row numbers, perhaps after a filter
        min_match_rate = 2 if set(range(1, 10)) <= set(numbers.values()) else 0.98
    return set(numbers) if sum(is_matched) < min_match_rate * len(names) else set()


class _Species(NamedTuple):
    taxon: int
    synonyms: tuple[str, ...]
    id_pattern: str


_SPECIES = {
    "human": _Species(9606, ("homo sapiens", "hs"), r"ENSG\d{11}"),
    "mouse": _Species(10090, ("mus musculus", "mice", "murine", "mm"), r"ENSMUSG\d{11}"),
    "rat": _Species(10116, ("rattus norvegicus", "rn"), r"ENSRNOG\d{11}"),
    "zebrafish": _Species(7955, ("danio rerio",), r"ENSDARG\d{11}"),
    "chicken": _Species(9031, ("gallus gallus",), r"ENSGALG\d{11}"),
    "pig": _Species(9823, ("sus scrofa",), r"ENSSSCG\d{11}"),
    "cattle": _Species(9913, ("bos taurus", "cow"), r"ENSBTAG\d{11}"),
    "dog": _Species(9615, ("canis lupus familiaris",), r"ENSCAFG\d{11}"),
    "fruit fly": _Species(7227, ("drosophila melanogaster", "fly", "fruitfly"), r"FBgn\d{7}"),
    "nematode": _Species(6239, ("caenorhabditis elegans", "worm"), r"WBGene\d{8}"),
    "yeast": _Species(559292, ("saccharomyces cerevisiae", "4932"), r"Y[A-P][LR]\d{3}[CW]"),
    "thale cress": _Species(3702, ("arabidopsis thaliana", "arabidopsis", "thale-cress"), r"AT[1-5]G\d{5}"),
    "unidentified species": _Species(0, (), r"ENS[A-Z]{3,4}G\d{11}"),
}
_SPECIES_ID = re.compile("|".join(f"({species.id_pattern})" for species in _SPECIES.values()))


def normalize_species(species: str | int) -> str:
    """The common name for a common or scientific name or an NCBI taxon id. Other text is unchanged.

    >>> [normalize_species(name) for name in ("Mus musculus", "H. sapiens", 10116, "Ovis aries")]
    ['mouse', 'human', 'rat', 'Ovis aries']
    """
    text = str(species).strip()
    key = text.lower().replace("_", " ").removeprefix("ncbitaxon:")
    for name, (taxon, synonyms, _) in _SPECIES.items():
        abbreviations = [
            re.sub(r"(?<=^.)\w+ ", separator, synonym) for synonym in synonyms for separator in (". ", "")
        ]
        if key in (name, str(taxon), *synonyms, *abbreviations):
            return name
    return text


def get_taxon(species: str) -> int:
    """The NCBI taxon id of a normalised species name; 0 if it is not known."""
    return _SPECIES[species].taxon if species in _SPECIES else int(species) if species.isdecimal() else 0


def get_id_species(identifier: str) -> str | None:
    """The species that an identifier's syntax belongs to, if any."""
    match = _SPECIES_ID.match(identifier)
    return list(_SPECIES)[match.lastindex - 1] if match and match.lastindex else None


def get_species(features: pd.DataFrame) -> str:
    """The species of a feature table: its `species` column, or else inferred from its genes."""
    if "species" in features and len(features):
        return str(features["species"].iloc[0])
    entrez_id = next(filter(None, features.get("entrez", ())), None)
    if str(entrez_id).isdecimal() and int(str(entrez_id)) in snapshot.load_genes().index:
        return "human"
    return infer_species(features["symbol"].tolist())


def infer_species(names: Sequence[str]) -> str:
    """Infer the species from id syntax, then from symbols and Entrez ids. Without evidence it is human.

    >>> [infer_species(names) for names in (["ACTB"], ["Actb", "Trp53"], ["ENSDARG00000002968"])]
    ['human', 'mouse', 'zebrafish']
    """
    names = [name for name in names if name]
    if len(names) > SAMPLE_SIZE:  # sorted, so that the sample is independent of the feature order
        names = sorted(names)[:: 1 + len(names) // SAMPLE_SIZE]
    parts = {part for name in names for part in split_identifiers(name)}
    id_counts = Counter(filter(None, map(get_id_species, sorted(parts))))
    if id_counts.total() > len(names) / 50:
        return id_counts.most_common(1)[0][0]
    numbers = {int(match[1]) for match in map(_ENTREZ_ID.fullmatch, parts) if match}
    if len(numbers) > len(parts) / 2:
        return _infer_from_entrez_ids(list(numbers))
    return _infer_from_symbols({part for part in parts if len(part) > 2 and not _ENTREZ_ID.fullmatch(part)})


def select_symbols(names: Iterable[str], species: str) -> set[str]:
    """The names that are bundled symbols of a species, in their official case."""
    return _load_symbols(species).intersection(names)


@cache
def _load_symbols(species: str) -> set[str]:
    if species in BUNDLED_SPECIES:
        table = snapshot.load_arrow_table("genes" if species == "human" else f"{species}_genes")
    else:
        table = snapshot.load_arrow_table("other_symbols")
        table = table.filter(snapshot.find_values(table["species"], [species]))
    return set(table["symbol"].to_numpy().tolist())


def _infer_from_entrez_ids(numbers: list[int]) -> str:
    """Entrez ids are unique across species, so a rodent's ids match no human gene, unlike row numbers."""
    counts = {species: snapshot.load_genes(species).index.isin(numbers).sum() for species in BUNDLED_SPECIES}
    best = max(BUNDLED_SPECIES, key=counts.__getitem__)
    return best if counts[best] >= max(0.3 * len(numbers), 0.95 * sum(counts.values())) else "human"


def _infer_from_symbols(symbols: set[str]) -> str:
    best, best_count = "human", len(select_symbols(symbols, "human"))
    if best_count >= 0.6 * len(symbols):
        return best
    for species in RODENTS:
        if (count := len(select_symbols(symbols, species))) > max(best_count, len(symbols) / 10):
            best, best_count = species, count
    # Human symbols are accepted in any case, so another species needs symbols that no human gene has.
    human_symbols = select_symbols(map(str.upper, symbols), "human")
    non_human = {symbol for symbol in symbols if symbol.upper() not in human_symbols}
    best_count = max(best_count, len(symbols) - len(non_human), len(symbols) // 10)
    for species in ("yeast", "zebrafish", "fruit fly", "nematode"):
        shared = select_symbols(symbols, species)
        if len(shared) > best_count and len(shared & non_human) >= 2:
            best, best_count = species, len(shared)
    return best
