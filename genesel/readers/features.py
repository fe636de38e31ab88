"""The one rule, for every format, that separates features from other rows or columns of numbers.

Most names of a matrix are of one kind: gene symbols in one case style, or ids of one pattern. A name that
is not of that kind, or that lies at an edge of the matrix with atypical values, is a sample annotation,
unless it resolves to a gene. The gene tables are loaded only when some name is in doubt.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import compress, filterfalse, pairwise

import numpy as np
import pandas as pd

from genesel.design.factors import SUBJECT_HEADING
from genesel.readers.grid import match_pattern
from genesel.readers.headings import ROW_NUMBERS

REFERENCE_COUNT = 60  # evenly spaced features that define the kind and the typical values
MAX_GAP = 3  # features that may lie between two annotations at an edge
MAX_EDGE_LENGTH = 200
MIN_SERIES_LENGTH = 12  # adjacent names that differ only in their numbers are ids
MIN_SCATTERED_RUNS = 3  # words in this many separate runs among the features are feature names
MAX_RUN_FRACTION = 0.05  # with more runs of words for each name, the names are of no one kind

# No digit at all, or a word that is not just the prefix of a number: "tumor_size", "tp53_mut", "POS_A(128)".
_WORDS = re.compile(r"^\D*$|(^|[ _.])[A-Za-z]{3,}([ _(]+\D|$)|^Unnamed")
# Compound ids and dates ("2-Sep") are not headings, but "5yr_surv" and "% tumor" are.
_HEADING = re.compile(r"([^\W\d]|[%#] ?|\d+[a-z]*[ _-](?=[a-z]{4}))[^|;]*")
_LONG_WORD = re.compile(r"[A-Za-z]{7}")  # longer than nearly every new symbol
_ACCESSION = re.compile(r"(\D*\d){4}")  # clinical codes, such as CA19-9, have fewer digits
# miRBase and Rfam names, which annotations use beside the official symbols.
_RNA_GENE = re.compile(
    r"(?i:([a-z]{3,4}[-.])?(mir|let)[-.]?[a-z]*\d.*)"
    r"|(X?[\d_]+S_rRNA|Y_RNA|Metazoa_SRP|Vault|pRNA|(RN)?U\d+|sno[A-Z].*|RNase.*|Telomerase.vert)([._]\d+)?"
)
_SYMBOL_STYLES = [
    re.compile(rf"{symbol}(( ?/// ?|[-.@|/;,]){symbol}|[_#]\d+|@)*")
    for symbol in (r"[A-Z\d]+(orf\d+[A-Z]?)?", r"[a-z\d]+", r"([A-Z]?[a-z\d]+([A-Z]\d?)?|\w+Rik|[A-Z]+\d+)")
]
_CASE_TESTS: dict = dict(zip(_SYMBOL_STYLES, (str.isupper, str.islower, str.istitle), strict=True))
# Common annotations that can pass for symbols, or that occur where the features are of no one kind.
_CLINICAL_WORDS = (
    "age|sex|gender|stage|grade|gleason|purity|status|batch|survival|os|pfs|dfs|rfs|dss|days|months|years"
    "|bmi|psa|tmb|ecog|kps|rin|weight|height|dose|score|size|race|ploidy|nodes|tnm|npi|ipi|msi|wbc"
    "|efs|pfi|dfi|futime|fustat|timepoint|hba1c|fev1|das28|sledai|sofa|braak|nlr|pam50"
)
_OTHER_WORDS = "id|index|total|sum|mean|label|class|cohort|cluster|response|patient|subject|donor"
_OTHER_WORDS += "|ethnicity|smoking|smoker|death|relapse|year|lane|duration|followup|pmi|mmse|auc|ic50"
_OTHER_WORDS += "|median|avg|sd|std|stdev"
_ANNOTATION_WORDS = set(f"{_CLINICAL_WORDS}|{_OTHER_WORDS}".split("|"))
_ANNOTATION_NAME = re.compile(
    rf"(?i)(\w*[ _.])?({_CLINICAL_WORDS})([ _.]\(?\w+\)?){{0,3}}|{_OTHER_WORDS}|{ROW_NUMBERS}"
    r"|(pc|sv|umap|tsne)_?\d\d?"
)
# Aliases of genes or proteins that, with small integers, are a stage or a receptor status.
_CODED_NAME = re.compile(r"(?i)[cp]?[tnm]|er|pr|hr|her2|pcr|ki.?67")
_DIGITS = re.compile(r"\d+")


class NameKind:
    """The kind of name that most features have."""

    def __init__(self, names: list[str]) -> None:
        self.step = 1 + len(names) // REFERENCE_COUNT
        self.indices = np.arange(0, len(names), self.step)
        self.reference = [names[index] for index in self.indices]
        patterns = Counter(_DIGITS.sub("0", name) for name in self.reference if _DIGITS.search(name))
        affixes: Counter[str] = Counter()
        for pattern, count in patterns.items():
            affixes.update(dict.fromkeys(self._get_affixes(pattern), count))
        threshold = max(2, len(self.reference) / 2)
        self.affixes = {affix for affix, count in affixes.items() if count > threshold}

    @staticmethod
    def _get_affixes(pattern: str) -> set[str]:
        return {f"^{pattern[:3]}", f"{pattern[-3:]}$"}

    @cached_property
    def symbol_style(self) -> re.Pattern[str] | None:
        """Upper, lower or title case, unless nearly all names are ids of one pattern."""
        names = list(filterfalse(self.is_id, self.reference))
        if self.affixes and (len(names) < 4 or len(names) * self.step < MAX_EDGE_LENGTH):
            return None
        for style in _SYMBOL_STYLES:
            if 2 * sum(bool(style.fullmatch(name)) for name in names) > len(names):
                return style
        return None

    def is_id(self, name: str) -> bool:
        """Whether a name begins or ends like most ids, as in ENSG00000141510 or 1007_s_at."""
        if not self.affixes:
            return False
        is_extended = not _WORDS.search(name) or not self.affixes.isdisjoint([f"{name[-3:]}$", "^ENS"])
        return is_extended and not self.affixes.isdisjoint(self._get_affixes(_DIGITS.sub("0", name)))

    def is_symbol(self, name: str) -> bool:
        """Whether a name is written like most symbols."""
        return bool(self.symbol_style and self.symbol_style.fullmatch(name))

    def find_genes(self, names: Iterable[str]) -> tuple[set[str], set[str]]:
        """Return the names that are certainly genes, and those that are genes or aliases in any case."""
        from genesel.knowledge.genes import is_gene
        from genesel.knowledge.identifiers import BUNDLED_SPECIES, infer_species, select_symbols

        names = list(dict.fromkeys(names))
        capitals = [name.upper() if self.is_symbol(name) else "" for name in names]
        certain = set(compress(names, is_gene(names) | is_gene(capitals)))
        certain.update(filter(_RNA_GENE.fullmatch, names))
        if len(certain) < 0.8 * len(names) and (species := infer_species(names)) not in BUNDLED_SPECIES:
            certain |= select_symbols(names, species)
        others = [name for name in names if name not in certain]
        resolved = certain | set(compress(others, is_gene(others, aliases=True)))
        # A protein's name (IFN-gamma), or a complex of genes (MICB_MICA).
        parts = {name: _abbreviate_protein(name).split("_") for name in others if name not in resolved}
        symbols = [part for texts in parts.values() for part in texts if len(part) > 2]
        genes = set(compress(symbols, is_gene(symbols)))
        resolved.update(name for name, texts in parts.items() if genes.issuperset(texts))
        return {name for name in certain if len(name) > 1}, resolved  # T is a mouse gene, and a stage


class _ValueProfile:
    """The typical values of the features, computed on first use."""

    def __init__(self, values: np.ndarray, reference_indices: np.ndarray) -> None:
        margin = len(reference_indices) // 4  # annotations lie at the edges
        self.values, self.indices = values, reference_indices[margin : len(reference_indices) - margin]

    @cached_property
    def _block(self) -> np.ndarray:
        return self.values[:: 1 + len(self.values) // 30, self.indices]

    @cached_property
    def _is_integer(self) -> bool:
        return bool((self._block == self._block.round()).all())

    @cached_property
    def is_fractional(self) -> bool:
        """Whether most values are not integers."""
        nonzero = self._block[np.isfinite(self._block) & (self._block != 0)]
        return bool(2 * np.count_nonzero(nonzero % 1) > len(nonzero))

    @cached_property
    def _is_continuous(self) -> bool:
        """Whether a feature of integers is unusual, which it is not among estimated counts."""
        is_integer = ~(self._block % 1 > 0).any(axis=0) & (np.abs(self._block) > 0).any(axis=0)
        return self.is_fractional and int(is_integer.sum()) < 2

    @cached_property
    def _level_range(self) -> tuple[float, float]:
        levels = np.arcsinh(np.nanmean(self._block[:, np.isfinite(self._block).any(axis=0)], axis=0))
        is_sorted = len(levels) > 9 and abs(np.corrcoef(levels.argsort(), range(len(levels)))[0, 1]) > 0.9
        if is_sorted or not len(levels):  # a matrix that is sorted by level has its extremes at the edges
            return -np.inf, np.inf
        margin = max(np.ptp(levels) / 2, 0.6)
        return levels.min() - margin, levels.max() + margin

    def is_row_counter(self, index: int) -> bool:
        """Whether a feature's values number the samples."""
        column = self.values[:, index].tolist()
        return len(column) > 4 and column == [column[0] + step for step in range(len(column))]

    def is_coded(self, index: int) -> bool:
        """Whether a feature's values are those of a stage or a status."""
        return bool(np.isin(np.nan_to_num(self.values[:, index]), range(5)).all())

    def is_atypical(self, index: int, *, by_scale: bool, by_type: bool = True) -> bool:
        """Whether a feature differs in being discrete, follows the row order, or is off scale."""
        column = self.values[:, index]
        column = column[np.isfinite(column)]
        if len(column) < 3 or not column.any():
            return False
        is_other_type = by_type and (self._is_integer if (column % 1).any() else self._is_continuous)
        if is_other_type or (len(column) >= 10 and (column[1:] > column[:-1]).all()):
            return True
        return by_scale and not self._level_range[0] <= np.arcsinh(column.mean()) <= self._level_range[1]


class _FeatureRule:
    """The evidence on each column of a samples x features matrix."""

    def __init__(self, names: list[str], values: np.ndarray, protected: Collection[str]) -> None:
        self.names, self.kind = names, NameKind(names)
        self.profile = _ValueProfile(values, self.kind.indices)
        self.worded = set(np.flatnonzero(match_pattern(names, _WORDS.pattern)).tolist())
        # Most words in a large matrix are plain symbols, which need no further test.
        is_in_case = _CASE_TESTS.get(self.kind.symbol_style, lambda _: False)
        others = [
            n
            for n in self.worded
            if not (
                (name := names[n]).isalpha() and is_in_case(name) and name.lower() not in _ANNOTATION_WORDS
            )
            and not self.kind.is_id(name)
        ]
        self.named = {n for n in others if _is_annotation_name(names[n])}
        self.foreign = set(filter(self._is_foreign, others))
        self.features = set(protected)  # certainly features
        self.resolved: set[str] = set()  # aliases, and symbols in another case
        self.has_kind, self.is_uniform, self.is_looked_up = True, True, False

    def look_up_genes(self, suspects: list[int]) -> None:
        """Clear the names that are genes, and check that most names are of one kind."""
        names, kind = self.names, self.kind
        # Every name that a walk can reach is looked up.
        starts = [0, len(names), *sorted(self.named)[:MAX_EDGE_LENGTH]]
        windows = (names[max(0, start - MAX_EDGE_LENGTH) : start + MAX_EDGE_LENGTH] for start in starts)
        reachable = list(filterfalse(kind.is_id, set().union(*windows)))
        genes, resolved = kind.find_genes(
            kind.reference + reachable + [names[n] for n in {*suspects, *self.foreign}]
        )
        self.features |= genes
        self.resolved = set() if kind.affixes and not kind.symbol_style else resolved
        self.foreign = {n for n in self.foreign if names[n] not in self.resolved}
        voters = [name for name in kind.reference if not _is_annotation_name(name)]
        votes = sum(name in resolved or kind.is_id(name) or not _WORDS.search(name) for name in voters)
        self.has_kind, self.is_looked_up = 2 * votes > len(voters), True
        codes = [name for name in voters if _is_code(name) or kind.is_id(name)]
        self.is_uniform = sum(name in resolved or kind.is_id(name) for name in codes) >= 0.8 * len(codes)
        self.is_uniform &= len(voters) > MAX_GAP
        run_count = _count_runs(self.foreign - self._scan_edges())
        self.has_kind &= run_count <= max(MAX_RUN_FRACTION * len(names), 2 * MIN_SCATTERED_RUNS)

    def find_annotations(self) -> list[int]:
        """The indices of the columns that are not features."""
        found = self.named | self._scan_edges()
        interior = self.foreign - found if self.has_kind else set()
        is_scattered = _count_runs(interior) >= MIN_SCATTERED_RUNS
        found |= {n for n in interior if not is_scattered or self.profile.is_atypical(n, by_scale=True)}
        added = found = {n for n in found if self.names[n] not in self.features}
        while added and self.is_looked_up:  # annotations are contiguous
            neighbors = ({n + step for n in added for step in (-1, 1)} & self.worded) - found
            added = {n for n in neighbors if self.names[n] not in self.resolved and self._is_suspect(n)}
            found = found | added
        return sorted(found)

    def _scan_edges(self) -> set[int]:
        """Walk inwards from both edges, and outwards from each block of common annotations.

        A name between an annotation and the start of the walk is an annotation too.
        """
        found: set[int] = set()
        indices = range(len(self.names))
        starts = sorted(self.named)[:MAX_EDGE_LENGTH] if self.is_looked_up else []
        starts = [n for n in starts if self.names[n] not in self.features]
        for order in (indices, indices[::-1], *(indices[n::step] for n in starts for step in (1, -1))):
            gap: list[int] = []  # the names since the last annotation that may be features
            member_count, is_enclosed = 0, False
            for index in order[:MAX_EDGE_LENGTH]:
                if self._is_suspect(index):
                    is_enclosed |= not member_count
                    # An alias is taken for a clinical variable only in a table that evidently has some.
                    gap = [n for n in gap if starts or self.names[n] not in self.resolved]
                    found.update([*gap, index] if is_enclosed and self.has_kind else [index])
                    gap, member_count = [], 0 if is_enclosed else member_count
                elif not self._is_member(index):
                    gap.append(index)
                elif (member_count := member_count + 1) > MAX_GAP:
                    break
        return found

    def _is_member(self, index: int) -> bool:
        """Whether a name that is not suspect marks the block of features."""
        if not (self.is_looked_up and self.has_kind and self.is_uniform):
            return True
        name = self.names[index]
        is_id = self.kind.is_id(name) or self._is_other_id(index)
        return name in self.features or is_id or self._has_sibling(index)

    def _is_suspect(self, index: int) -> bool:
        name = self.names[index]
        if name in self.features:
            return False
        if self.kind.is_id(name):
            return self.profile.is_row_counter(index)
        if _is_annotation_name(name) or (_CODED_NAME.fullmatch(name) and self.profile.is_coded(index)):
            return True
        if self._is_other_id(index):
            is_heading = bool(_HEADING.fullmatch(name))
            by_type = is_heading and self._count_siblings(index) < MIN_SERIES_LENGTH
            by_scale = is_heading and not _ACCESSION.match(name)
            return self.profile.is_atypical(index, by_scale=by_scale, by_type=by_type)
        # A code such as Ki67 is judged only where nearly all other codes are genes, or ids of one pattern.
        is_judged = index in self.worded or (self.is_uniform and not self._has_sibling(index))
        if not (is_judged and self.has_kind and not name.isdecimal()):
            by_scale = self.has_kind and name not in self.resolved and self._has_sibling(index)
            return self.profile.is_atypical(index, by_scale=by_scale)
        is_long_word = index in self.worded and bool(_LONG_WORD.search(name))
        is_foreign = name not in self.resolved and (is_long_word or self._is_foreign(index))
        return is_foreign or self.profile.is_atypical(index, by_scale=True)

    def _is_foreign(self, index: int) -> bool:
        """Whether a name is not of the kind. Control probes share a stem (AFFX-) with nearby ids."""
        if self.kind.is_symbol(name := self.names[index]) or name.isdecimal() or self._is_other_id(index):
            return False
        stem, hyphen, _ = name.partition("-")
        nearby = self.names[max(0, index - 20) : index + 20] if hyphen else []
        return not any(other.startswith(f"{stem}-") and self.kind.is_id(other) for other in nearby)

    def _is_other_id(self, index: int) -> bool:
        """Whether a name is an id of a second kind: no heading, an accession, or in a series (novel.1)."""
        name = self.names[index]
        if not (name.isdecimal() or _HEADING.fullmatch(name)):
            return True
        if _is_code(name) and _ACCESSION.match(name):
            return True
        return bool(_DIGITS.search(name)) and self._count_siblings(index) >= MIN_SERIES_LENGTH

    def _has_sibling(self, index: int) -> bool:
        return _is_code(self.names[index]) and self._count_siblings(index) > 1

    def _count_siblings(self, index: int) -> int:
        """Count the nearby names that differ from this one only in their numbers, itself included."""
        nearby = "\n".join(self.names[max(0, index - MIN_SERIES_LENGTH) : index + MIN_SERIES_LENGTH])
        return _DIGITS.sub("0", nearby).split("\n").count(_DIGITS.sub("0", self.names[index]))


def find_non_features(names: list[str], values: np.ndarray, protected: Collection[str]) -> list[int]:
    """Find the columns of a samples x features matrix that are not features. `protected` names are."""
    rule = _FeatureRule(names, values, protected)
    if not (suspects := rule.find_annotations()):
        return []
    rule.look_up_genes(suspects)
    found = rule.find_annotations()
    return found if len(found) < len(names) else []


def find_enclosed_features(names: list[str], annotation_indices: list[int]) -> list[str]:
    """Find the few features between annotations, where CRP or AFP is probably a laboratory value."""
    runs = [names[start + 1 : end] for start, end in pairwise([-1, *annotation_indices, len(names)])]
    is_large = max(map(len, runs)) > 3 * MAX_GAP
    return [name for run in runs if is_large and len(run) <= MAX_GAP for name in run]


def _abbreviate_protein(name: str) -> str:
    return re.sub(r"[- ]?(alpha|beta|gamma)$|-", lambda match: (match[1] or "")[:1].upper(), name)


def _is_code(name: str) -> bool:
    """Whether a name has a digit and no word. A numbered word, such as visit_1, is not a code."""
    return not (_WORDS.search(name) or re.search(r"[a-z]{4}", name))


def _count_runs(indices: set[int]) -> int:
    return sum(index - 1 not in indices for index in indices)


def _is_annotation_name(name: str) -> bool:
    return bool(_ANNOTATION_NAME.fullmatch(name) or re.search(SUBJECT_HEADING, name))


def is_feature_name(name: str, names: list[str]) -> bool:
    """Whether `name` is certainly a feature of the same kind as `names`."""
    kind = NameKind(names)
    return kind.is_id(name) or name in kind.find_genes([name])[0]


def find_label_copies(frame: pd.DataFrame, codes: np.ndarray) -> list[int]:
    """Find the features that are a recoded class label. A gene with low counts can be one by chance."""
    values = frame.to_numpy()
    indices, levels = np.arange(values.shape[1]), np.full((codes.max() + 1, values.shape[1]), np.nan)
    for sample, code in zip(values, codes, strict=True):
        value, previous = sample[indices], levels[code, indices]
        levels[code, indices] = np.fmax(value, previous)
        is_code = np.isin(value, range(-1, 11)) & ~(np.abs(value - previous) > 0)
        if not len(indices := indices[np.isnan(value) | is_code]):
            return []
    varies = np.fmax.reduce(levels[:, indices]) > np.fmin.reduce(levels[:, indices])
    indices = indices[varies & (np.isnan(values[:, indices]).mean(axis=0) < 0.5)]
    if not len(indices):
        return []
    names = frame.columns.tolist()
    kind = NameKind(names)
    is_fractional = _ValueProfile(values, kind.indices).is_fractional
    suspects = [index for index in indices.tolist() if is_fractional or not _DIGITS.search(names[index])]
    resolved = kind.find_genes(names[index] for index in suspects)[1] if suspects else set()
    return [index for index in suspects if names[index] not in resolved]
