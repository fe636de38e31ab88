"""Match symbols, ids and the registered platforms' probes against the bundled genes of one species."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from genesel._utils.errors import InputError
from genesel._utils.resources import fetch
from genesel.knowledge import snapshot
from genesel.knowledge.identifiers import ACCESSION, ENSEMBL, ENTREZ, get_id_species

# The kind of match, and its genes as ascending row indices of `snapshot.load_genes`: most published first.
type Match = tuple[str, tuple[int, ...]]
UNKNOWN: Match = ("unknown", ())
# After the symbols, in order: the kind of id, its syntax and its table.
ID_TABLES = {
    "human": [
        ("entrez", ENTREZ, ""),
        ("ensembl", ENSEMBL, "ensembl"),
        ("accession", ACCESSION, "accessions"),
        ("alias", re.compile(r"(?s)(.*)(?<!_at)"), "aliases"),
    ],
    "rodent": [("entrez", ENTREZ, ""), ("ensembl", ENSEMBL, "{}_ensembl")],
}
PLATFORMS = {
    "GPL80": "platforms/GPL80.rda",
    "GPL8300": "platforms/GPL8300.rda",
    "GPL96": "platforms/GPL96.rda",
    "GPL570": "platforms/GPL570_GPL16311.rda",
}
# Other arrays, other species and Entrez-based probe sets (7157_at) have ids of the same form,
# so only the numbers identify a platform. The smallest platform that fits comes first.
SHARED_WITH_U95 = [(100, 2100), (31300, 92000)]
NUMBER_RANGES = {
    "GPL8300": [(100, 2100), (31300, 41875)],
    "GPL96": [(200000, 222384)],
    "GPL570": [(200000, 244900), (1552250, 1570660)],
}
NUMBERED = re.compile(r"X?(\d{1,9})_(?:[a-z]_)?at")  # R puts an X before a name that starts with a digit
HU6800 = re.compile(r"(?:[A-Z]{1,2}\d{5,6}|HG\d+[-.]HT\d+)(?:_\w+)?_at")


def match_identifiers(identifiers: Iterable[str], species: str) -> dict[str, Match]:
    """Match single symbols and ids. A table is loaded only if an identifier has its syntax."""
    keys = {text: text.upper().replace(".", "-") for text in set(identifiers)}  # R writes a hyphen as a dot
    symbols = _get_uppercase_symbols(species)
    indices = pc.indices_nonzero(snapshot.find_values(symbols, keys.values()))[::-1]
    rows = dict(zip(symbols.take(indices).to_pylist(), indices.to_pylist(), strict=True))
    matches: dict[str, Match] = {text: ("symbol", (rows[key],)) for text, key in keys.items() if key in rows}
    remaining = keys.keys() - matches.keys()
    for kind, pattern, table in ID_TABLES["human" if species == "human" else "rodent"]:
        ids = {text: match[1] for text in remaining if (match := pattern.fullmatch(text))}
        remaining -= ids.keys()
        ids = {text: keys[text] for text in ids} if kind == "alias" else ids
        matches |= _match_keys(ids, table.format(species), kind, species) if ids else {}
    return matches


def match_features(identifier_lists: Sequence[list[str]], species: str) -> list[Match]:
    """One match for each feature's list of symbols and ids."""
    matches = match_identifiers((text for texts in identifier_lists for text in texts), species)
    return _combine_matches(identifier_lists, matches, species)


def match_probes(probes: Iterable[str], probe_symbols: Mapping[str, list[str]]) -> list[Match]:
    """Match probes through a human platform's table.

    A table has one symbol for each gene, so an ambiguous alias excludes the genes under other symbols.
    """
    matches = match_identifiers((symbol for symbols in probe_symbols.values() for symbol in symbols), "human")
    listed_rows = {rows[0] for kind, rows in matches.values() if kind != "ambiguous"}
    for symbol, (kind, rows) in matches.items():
        if kind == "ambiguous" and len(candidates := set(rows) - listed_rows) == 1:
            matches[symbol] = ("alias", tuple(candidates))
    symbols = [probe_symbols.get(probe) or probe_symbols.get(probe.removeprefix("X"), []) for probe in probes]
    return _combine_matches(symbols, matches, "human")


def override_matches(matches: list[Match], overrides: list[Match], kind: str) -> list[Match]:
    """Replace each match by its override, labelled `kind`, where that has a gene."""

    def select_match(match: Match, override: Match) -> Match:
        if override[0] == "ambiguous":
            return match if match[1] else override
        return (kind, override[1]) if override[1] else match

    return list(map(select_match, matches, overrides, strict=True))


@cache
def _get_uppercase_symbols(species: str) -> pa.ChunkedArray:
    symbols = pa.array(snapshot.load_genes(species)["symbol"])
    return pc.replace_substring(pc.ascii_upper(symbols), ".", "-")


def _match_keys(keys: dict[str, str], table: str, kind: str, species: str) -> dict[str, Match]:
    """Match each identifier by its key in one of the snapshot's (key, entrez) tables."""
    pairs = (
        snapshot.query_keys(table, set(keys.values()))
        if table
        else [(key, int(key)) for key in keys.values()]
    )
    rows = snapshot.load_genes(species).index.get_indexer([entrez for _, entrez in pairs]).tolist()
    key_rows: dict[str, set[int]] = defaultdict(set)
    for (key, _), row in zip(pairs, rows, strict=True):
        key_rows[key] |= {row} - {-1}
    return {
        text: ("ambiguous" if kind == "alias" and len(genes) > 1 else kind, tuple(sorted(genes)))
        for text, key in keys.items()
        if (genes := key_rows.get(key))
    }


def _combine_matches(
    identifier_lists: Sequence[list[str]], matches: dict[str, Match], species: str
) -> list[Match]:
    return [
        matches.get(texts[0], UNKNOWN) if len(texts) == 1 else _match_parts(texts, matches, species)
        for texts in identifier_lists
    ]


def _match_parts(texts: list[str], matches: dict[str, Match], species: str) -> Match:
    if not set(map(get_id_species, texts)) <= {None, species}:
        return UNKNOWN
    known = {text: matches[text] for text in texts if text in matches}
    found = [match for text, match in known.items() if text[0] != "("]
    # A number in parentheses can be a dose or a counter, so it only selects among the other parts' genes.
    named_rows = {row for _, rows in found for row in rows}
    found += [match for match in known.values() if named_rows >= set(match[1])]
    found = [match for match in found if match[0] != "ambiguous"] or found
    return (found[0][0], tuple(sorted(set().union(*(rows for _, rows in found))))) if found else UNKNOWN


def guess_platform(names: Sequence[str]) -> str | None:
    """The registered platform that these probe ids come from, if any. Nothing is read or downloaded.

    >>> guess_platform(["37639_at", "1000_at"]), guess_platform(["TP53", "MYC"])
    ('GPL8300', None)
    """
    probes = [name for name in map(str, names[:: 1 + len(names) // 1000]) if not name.startswith("AFFX")]
    numbers = [int(match[1]) for match in map(NUMBERED.fullmatch, probes) if match]

    for platform, ranges in NUMBER_RANGES.items():
        own_count = _count_within(numbers, ranges)
        inherited_count = 0 if platform == "GPL8300" else _count_within(numbers, SHARED_WITH_U95)
        if own_count > len(probes) / 2 and own_count + inherited_count >= 0.98 * len(numbers):
            return platform
    hu6800_probes = list(filter(HU6800.fullmatch, probes))
    has_r_prefix = len(hu6800_probes) >= 20 and all(probe.startswith("X") for probe in hu6800_probes)
    return "GPL80" if len(hu6800_probes) > len(probes) / 2 and not has_r_prefix else None


def load_probe_symbols(platform: str) -> dict[str, list[str]]:
    """The symbols of each probe on a platform. The table is downloaded if it is not cached."""
    if platform not in PLATFORMS:
        raise InputError(f"Unknown platform {platform!r}. Choose from: {', '.join(PLATFORMS)}.")
    return _read_probe_table(fetch(PLATFORMS[platform]))


@cache
def _read_probe_table(path: Path) -> dict[str, list[str]]:
    import rdata

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # R classes that rdata lacks
        pairs = rdata.read_rda(path, default_encoding="utf-8")["gpl"].dropna()
    table = defaultdict(list)
    for probe, symbol in zip(pairs["ID"].tolist(), pairs["gene"].tolist(), strict=True):
        table[probe].append(symbol)
    return dict(table)


def _count_within(numbers: list[int], ranges: list[tuple[int, int]]) -> int:
    return sum(low <= number <= high for low, high in ranges for number in numbers)
