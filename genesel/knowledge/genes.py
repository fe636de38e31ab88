"""Resolution of feature names to genes: the feature table."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain, filterfalse

import numpy as np
import pandas as pd

from genesel._utils.errors import DownloadError, parse_flag
from genesel.knowledge import snapshot
from genesel.knowledge.identifiers import (
    ACCESSION,
    BRAINARRAY,
    BUNDLED_SPECIES,
    RODENTS,
    find_placeholders,
    get_id_species,
    get_species,
    infer_species,
    normalize_species,
    select_symbols,
    split_identifiers,
)
from genesel.knowledge.matching import (
    UNKNOWN,
    Match,
    guess_platform,
    load_probe_symbols,
    match_features,
    match_identifiers,
    match_probes,
    override_matches,
)

# Of real ids. The rodent tables hold only the genes that have orthologs, so fewer ids match.
MIN_MATCH_RATES = {"human": 0.8, "mouse": 0.3, "rat": 0.3}
MIN_GENE_COUNT = 100  # more matches than this are no accident, among any number of names
_SYMBOL = re.compile(r"(?!.*_at$)(?!\d+-[A-Z][a-z]{2}$)\d*[A-Za-z][^\s_]*")


def resolve(
    names: Iterable[object],
    *,
    platform: str | None = None,
    annotation: pd.Series | Mapping[str, str] | None = None,
    species: str | int | None = None,
    mygene: bool = False,
    notes: list[str] | None = None,
) -> pd.DataFrame:
    """Look up the current gene of each name.

    The annotation has priority, then the platform's table, then the name itself. An official symbol has
    priority over an alias, and an alias of several genes is ambiguous. A probe or id that covers several
    genes gets the one with the most publications.

    Parameters
    ----------
    names : iterable of str
        Probe ids, symbols, aliases, Entrez or Ensembl ids, or GenBank accessions.
    platform : {"GPL80", "GPL8300", "GPL96", "GPL570"}, optional
        If its table is unavailable, only the names are used.
    annotation : Series or dict, optional
        The user's own genes by name: symbols or ids, several separated by `///`, a comma or a semicolon.
        Text that is no known gene is kept as the symbol, and matched "as given".
    species : str or int, optional
        A common or scientific name, or an NCBI taxon id. By default it is inferred from the ids.
    mygene : bool
        Send the names that have no gene offline to mygene.info.
    notes : list of str, optional
        Receives the messages for the user: a species other than human, or an unavailable platform table.

    Returns
    -------
    DataFrame
        One row for each name: name, symbol, entrez, description, matched_by and other_genes, all text.
        A species other than human adds the column `species`, and mouse and rat add `human_ortholog`.

    Examples
    --------
    >>> resolve(["ENSG00000141510.16", "p53", "7157"]).symbol.tolist()
    ['TP53', 'TP53', 'TP53']
    >>> resolve(["ENSMUSG00000059552"]).loc[0, ["symbol", "species", "human_ortholog"]].tolist()
    ['Trp53', 'mouse', 'TP53']
    """
    original_names = list(map(str, names))
    keys = list(map(str.strip, original_names))
    annotated = _get_annotation_lists(keys, annotation)
    is_inferred = not species
    species = normalize_species(species) if species else _infer_table_species(keys, annotated)
    messages = [] if species == "human" else [_describe_species(species, is_inferred=is_inferred)]

    is_brainarray = _is_brainarray(keys, species)
    identifiers = [split_identifiers(key.removesuffix("_at") if is_brainarray else key) for key in keys]
    matches = _match_species(identifiers, species, is_inferred=is_inferred)
    placeholders = find_placeholders(
        keys, [bool(rows) for _, rows in matches], MIN_MATCH_RATES.get(species, 0)
    )
    placeholders |= _find_chance_matches(keys, matches, species)
    for index in np.flatnonzero(pd.Index(keys, object).isin(placeholders)):
        matches[index], identifiers[index] = UNKNOWN, []
    if platform and species == "human" and not is_brainarray:
        matches = _apply_platform(matches, keys, platform, messages)
    if annotation is not None:
        matches = override_matches(
            matches, _match_species(annotated, species, is_inferred=is_inferred), "annotation"
        )
    given_symbols = _keep_unmatched_symbols(matches, annotated, None if species == "human" else identifiers)
    features = _build_feature_table(original_names, matches, given_symbols, species)
    if parse_flag("mygene", mygene):
        _fill_from_mygene(features, placeholders, species)
    if notes is not None:
        notes[:] = dict.fromkeys(notes + messages)
    return features


def _find_chance_matches(keys: list[str], matches: list[Match], species: str) -> set[str]:
    """Where too few names are genes, as among lipids: those that match only by an alias or a part."""
    if len(set(keys)) < 20 or len({rows[0] for _, rows in matches if rows}) >= min(
        len(set(keys)) / 4, MIN_GENE_COUNT
    ):
        return set()
    matched = {
        key for key, (kind, _) in zip(keys, matches, strict=True) if kind in ("symbol", "alias", "ambiguous")
    }
    return matched and matched - select_symbols(matched, species)


def _apply_platform(matches: list[Match], keys: list[str], platform: str, messages: list[str]) -> list[Match]:
    try:
        return override_matches(matches, match_probes(keys, load_probe_symbols(platform)), "platform")
    except DownloadError as error:
        messages.append(
            f"Without the table of {platform}, only probes named by accession have genes. {error}"
        )
        return matches


def _keep_unmatched_symbols(
    matches: list[Match], annotated: list[list[str]], identifiers: list[list[str]] | None
) -> dict[int, str]:
    """By index, the annotation's text, or else another species' own symbol, where that is no known gene."""
    symbols = {}
    for index, match in enumerate(matches):
        if match == UNKNOWN and (annotated[index] or identifiers):
            texts = annotated[index] or filter(_SYMBOL.fullmatch, identifiers[index])  # type: ignore[index]
            if kept := [*filterfalse(get_id_species, texts), *annotated[index]]:
                symbols[index] = kept[0]
    return symbols


def is_gene(names: Iterable[object], *, aliases: bool = False) -> np.ndarray:
    """Test each name on its own for being a gene.

    A gene is an official human, mouse or rat symbol in its official case, an Entrez id or accession in the
    snapshot, an id in the syntax of any species' gene ids, or a compound name with such a part.

    Parameters
    ----------
    names : iterable of str
    aliases : bool
        Also accept human aliases, and symbols in any case. Many headings, such as "age" and "PSA", then pass.

    Examples
    --------
    >>> is_gene(["PVALB", "Trp53", "HLA.DRA", "7157", "ENSG00000141510.16", "age", "POS_A(128)"]).tolist()
    [True, True, True, True, True, False, False]
    """
    keys = [str(name).strip() for name in names]
    parts = {key: split_identifiers(key) for key in set(keys) - select_symbols(keys, "human")}
    unknown = {text for text in chain(*parts.values()) if text[0] != "("}
    known = set(filter(get_id_species, unknown))
    for species in BUNDLED_SPECIES:
        known |= _select_genes(unknown - known, species, aliases=aliases) if unknown - known else set()
    return np.array([key not in parts or not known.isdisjoint(parts[key]) for key in keys], dtype=bool)


def _select_genes(texts: set[str], species: str, *, aliases: bool) -> set[str]:
    symbols = select_symbols(texts | {text.replace(".", "-") for text in texts}, species)
    known = {text for text in texts if {text, text.replace(".", "-")} & symbols}
    ids = {text for text in texts - known if aliases or text.isdecimal() or ACCESSION.fullmatch(text)}
    return known | match_identifiers(ids, species).keys() if ids else known


def get_current_symbols(names: Iterable[object], species: str | None = None) -> list[str]:
    """The current symbol of each name. A name that has no gene is returned unchanged."""
    features = resolve(names, species=species)
    pairs = zip(features["symbol"].tolist(), features["name"].tolist(), strict=True)
    return [symbol or name.strip() for symbol, name in pairs]


def get_human_symbols(features: pd.DataFrame) -> list[str]:
    """Each feature's human symbol: its own, a mouse or rat gene's ortholog, or "" for another species."""
    species, symbols = get_species(features), features["symbol"].tolist()
    if species not in RODENTS:
        return symbols if species == "human" else [""] * len(symbols)
    genes = snapshot.load_genes(species)[::-1]
    orthologs = dict(zip(genes["symbol"].tolist(), genes["human_ortholog"].tolist(), strict=True))
    return [orthologs.get(symbol, "") for symbol in symbols]


def _get_annotation_lists(
    keys: list[str], annotation: pd.Series | Mapping[str, str] | None
) -> list[list[str]]:
    if annotation is None:
        return [[]] * len(keys)
    identifiers: dict[str, list[str]] = {}
    for name, text in annotation.items():
        if not pd.isna(text):
            identifiers.setdefault(str(name).strip(), []).extend(split_identifiers(str(text)))
    return [identifiers.get(key, []) for key in keys]


def _infer_table_species(keys: list[str], annotated: list[list[str]]) -> str:
    """Use the annotation, unless there is none or the names have the syntax of a species' gene ids."""
    annotations = ["|".join(texts) for texts in annotated if texts]
    has_species_ids = any(map(get_id_species, keys[:: 1 + len(keys) // 100]))
    return infer_species(keys if has_species_ids or not annotations else annotations)


def _describe_species(species: str, *, is_inferred: bool) -> str:
    origin = ", inferred from the ids (pass `species=` to override)" if is_inferred else ""
    if species in RODENTS:
        return f"Species: {species}{origin}. The bundled GO annotations apply through human orthologs."
    return f"Species: {species}{origin}. Offline annotation is unavailable for this species."


def _is_brainarray(keys: list[str], species: str) -> bool:
    """Whether probe sets are named by Entrez id (7157_at). Affymetrix's numbers have that syntax too."""
    probes = [key for key in keys if key.endswith("_at") and not key.startswith("AFFX")]
    probes = probes[:: 1 + len(probes) // 1000]
    if not probes or species not in BUNDLED_SPECIES or not all(map(BRAINARRAY.fullmatch, probes)):
        return False
    matched_count = len(match_identifiers((probe.removesuffix("_at") for probe in probes), species))
    return matched_count >= MIN_MATCH_RATES[species] * len(set(probes)) and guess_platform(probes) is None


def _match_species(identifier_lists: list[list[str]], species: str, *, is_inferred: bool) -> list[Match]:
    if species not in BUNDLED_SPECIES:
        return [UNKNOWN] * len(identifier_lists)
    matches = match_features(identifier_lists, species)
    if species == "human" and is_inferred:  # a xenograft's table also holds mouse symbols
        title_case = {texts[0] for texts in identifier_lists if texts and not texts[0].isupper()}
        title_case = {text for text in title_case if text[0].isupper() and "_" not in text}
        title_case -= select_symbols(title_case, "human")
        mouse = select_symbols(title_case, "mouse") if len(title_case) >= 5 else set()
        if len(mouse) >= max(5, len(title_case) / 4):
            pairs = zip(identifier_lists, matches, strict=True)
            return [UNKNOWN if texts and texts[0] in mouse else match for texts, match in pairs]
    return matches


def _fill_from_mygene(features: pd.DataFrame, placeholders: set[str], species: str) -> None:
    from genesel.knowledge.mygene import genes_of

    names = features["name"][features["matched_by"] == "unknown"]
    names = names[[name.strip() not in placeholders for name in names]]
    symbols = genes_of(names.tolist(), species)
    names = names[(symbols[names] != "").to_numpy()]
    found = resolve(names, annotation=symbols, species=species).set_axis(names.index)
    features.loc[names.index] = found.assign(matched_by="mygene")


def _build_feature_table(
    names: list[str], matches: list[Match], given_symbols: dict[int, str], species: str
) -> pd.DataFrame:
    genes = snapshot.load_genes(species if species in RODENTS else "human")
    rows = np.array([rows[0] if rows and kind != "ambiguous" else -1 for kind, rows in matches], dtype=int)

    def take_cells(column: pd.Series) -> pd.api.extensions.ExtensionArray:
        return column.array.take(rows, allow_fill=True, fill_value="")

    kinds, other_genes = [kind for kind, _ in matches], [""] * len(names)
    all_symbols = genes["symbol"].array
    for index, (kind, gene_rows) in enumerate(matches):
        if len(gene_rows) > 1:
            other_genes[index] = ", ".join(all_symbols[row] for row in gene_rows[kind != "ambiguous" :])
    symbols = take_cells(genes["symbol"]).tolist()
    for index, symbol in given_symbols.items():
        symbols[index], kinds[index] = symbol, "as given"
    entrez_ids = np.where(rows < 0, "", genes.index.to_numpy()[rows].astype(str)).tolist()
    columns = {"name": names, "symbol": symbols, "entrez": entrez_ids}
    columns["description"] = take_cells(genes["description"])
    columns |= {"matched_by": kinds, "other_genes": other_genes}
    if species != "human":
        columns["species"] = [species] * len(names)
    if species in RODENTS:
        columns["human_ortholog"] = take_cells(genes["human_ortholog"])
    return pd.DataFrame(columns, dtype=str)
