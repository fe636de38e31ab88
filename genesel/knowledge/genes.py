"""Resolution of feature names to genes: the feature table."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from genesel._utils.errors import DownloadError, parse_flag
from genesel._utils.resources import fetch
from genesel.knowledge import snapshot
from genesel.knowledge.identifiers import ACCESSION, BRAINARRAY, find_placeholders, split_identifiers
from genesel.knowledge.matching import (
    UNKNOWN,
    Match,
    match_features,
    match_identifiers,
    match_probes,
    override_matches,
)
from genesel.knowledge.platforms import guess_platform, load_probe_symbols
from genesel.knowledge.species import (
    BUNDLED_SPECIES,
    RODENTS,
    get_id_species,
    get_species,
    infer_species,
    normalize_species,
    select_symbols,
)

__all__ = ["get_current_symbols", "get_human_symbols", "is_gene", "resolve"]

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
    original_names = [str(name) for name in names]
    keys = [name.strip() for name in original_names]
    annotated = _get_annotation_lists(keys, annotation)
    is_inferred = not species
    species = normalize_species(species) if species else _infer_table_species(keys, annotated)
    messages = [] if species == "human" else [_describe_species(species, is_inferred=is_inferred)]

    is_brainarray = _is_brainarray(keys, species)
    identifiers = [split_identifiers(key.removesuffix("_at") if is_brainarray else key) for key in keys]
    matches = _match_species(identifiers, species, is_inferred=is_inferred)
    # The rodent tables hold only the genes that have orthologs, so fewer real ids match.
    min_match_rate = 0.8 if species == "human" else 0.3 if species in RODENTS else 0
    if placeholders := find_placeholders(keys, [bool(rows) for _, rows in matches], min_match_rate):
        matches = [UNKNOWN if key in placeholders else m for key, m in zip(keys, matches, strict=True)]
    if platform is not None and species == "human" and not is_brainarray:
        try:
            matches = override_matches(matches, match_probes(keys, load_probe_symbols(platform)), "platform")
        except DownloadError as error:
            messages.append(
                f"Without the table of {platform}, only probes named by accession have genes. {error}"
            )
    if annotation is not None:
        overrides = _match_species(annotated, species, is_inferred=is_inferred)
        matches = override_matches(matches, overrides, "annotation")

    given_symbols = {}
    for index in [index for index, match in enumerate(matches) if match == UNKNOWN]:
        texts = annotated[index]
        if not texts and species != "human" and keys[index] not in placeholders:
            texts = [text for text in identifiers[index] if _SYMBOL.fullmatch(text)]
        if texts := [text for text in texts if not get_id_species(text)] or annotated[index]:
            given_symbols[index] = texts[0]
    features = _build_feature_table(original_names, matches, given_symbols, species)
    if parse_flag("mygene", mygene):
        _fill_from_mygene(features, placeholders, species)
    if notes is not None:
        notes += [message for message in messages if message not in notes]
    return features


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
    unknown = {text for texts in parts.values() for text in texts if text[0] != "("}
    known = set(filter(get_id_species, unknown))
    for species in BUNDLED_SPECIES:
        if not (unknown := unknown - known):
            break
        symbols = select_symbols(unknown | {text.replace(".", "-") for text in unknown}, species)
        known |= {text for text in unknown if text in symbols or text.replace(".", "-") in symbols}
        ids = {text for text in unknown - known if aliases or text.isdecimal() or ACCESSION.fullmatch(text)}
        known |= match_identifiers(ids, species).keys() if ids else set()
    return np.array([key not in parts or not known.isdisjoint(parts[key]) for key in keys], dtype=bool)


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


def resolve_described(names: Iterable[str], descriptions: Iterable[str]) -> pd.DataFrame:
    """Resolve Hu6800 probes by accession, then by descriptions such as "CST3 Cystatin C".

    The first word counts only if it is in upper case and a capitalised phrase follows it.
    """
    words = pd.Series(list(descriptions)).str.extract(r"^([A-Z][A-Z0-9-]{2,}) [A-Z][a-z]", expand=False)
    return _fill_unmatched(resolve(names), resolve(words.fillna(""), species="human"), "description")


def resolve_colon(names: Iterable[str]) -> pd.DataFrame:
    """Resolve the accessions of Alon's colon array, many of them ESTs that no gene record lists.

    Those are looked up among GPL80's probe ids, and then through the sequence that Notterman's description
    calls them similar to.
    """
    features = resolve(names)
    accessions = features["name"].str.extract(ACCESSION, expand=False).fillna("")
    path = fetch("colon/CarcinomaNormaldatasetCancerResearch.csv")
    described = pd.read_csv(path, usecols=[0, 1], index_col=0, encoding="utf-8-sig")["Description"].dropna()
    similar = described.str.extract(r"similar to gb:([A-Z]\d{5})", expand=False).dropna().to_dict()
    probes = load_probe_symbols("GPL80")
    symbols = {match[1]: genes for probe, genes in probes.items() if (match := ACCESSION.match(probe))}
    for keys, matched_by in ((accessions, "platform"), (accessions.map(similar).fillna(""), "similarity")):
        on_array = resolve(" /// ".join(symbols.get(key, [])) for key in keys)
        features = _fill_unmatched(features, _fill_unmatched(resolve(keys), on_array, ""), matched_by)
    return features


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
    min_match_rate = 0.8 if species == "human" else 0.3
    return matched_count >= min_match_rate * len(set(probes)) and guess_platform(probes) is None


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


def _fill_unmatched(features: pd.DataFrame, others: pd.DataFrame, matched_by: str) -> pd.DataFrame:
    """Give each feature that has no gene the gene in the same row of `others`."""
    mask = (features["entrez"] == "") & (others["entrez"] != "")
    features.loc[mask] = others.assign(name=features["name"], matched_by=matched_by)[mask]
    return features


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
    other_rows = {
        index: rows if kind == "ambiguous" else rows[1:]
        for index, (kind, rows) in enumerate(matches)
        if len(rows) > 1
    }
    other_symbols = iter(genes["symbol"].iloc[[row for rows in other_rows.values() for row in rows]].tolist())
    for index, gene_rows in other_rows.items():
        other_genes[index] = ", ".join(next(other_symbols) for _ in gene_rows)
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
