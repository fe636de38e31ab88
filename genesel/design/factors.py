"""Partitions of the samples by an annotation or by a part of their ids, and what their names suggest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from genesel._utils.columns import MISSING_ANNOTATION

type Topic = Literal["subject", "specimen", "technical", "demographic", "outcome", "biological", "unknown"]

MAX_ID_TOKENS = 16
_ID = r"[\W_]*(id|identifier|uuid|no|nr|num|number|code|barcode|name|submitter_id|#)([_.][xy1])?"
_WHO = "patient|individual|subject|donor|participant|person|animal|mouse|pair|cases?"
SUBJECT_HEADING = (
    rf"(?i)^((characteristics(_ch\d)?|factor.?value)?[\W_]*({_WHO})({_ID})?"
    rf"|(\w+[ _.])?({_WHO}){_ID}|(pt|pat|u?subj){_ID}|pid)[\W_]*(ch\d)?$"
)
SEX_VALUES = r"(fe)?males?|(wo)?m[ae]n|[mf]|x[xy]"
# Patterns for whole words of a heading. The first topic that matches wins, but these words override all.
BATCH_WORDS = r"\w*batch\w*|plate|run|lane|flow ?cell|sentrix"
DISEASE_WORDS = (
    r"\w*subtype|grad\w+|stag\w+|gleason|histo(?!ry)\w+|patholog\w+|mutat\w*|pam|er|pr|her|lineage|risk"
    r"|severity|nodes?|metasta\w+|molecular"
)
_HEADING_WORDS: dict[Topic, str] = {
    "specimen": r"cell ?line|orig ident|^(bio)?(sample|specimen)( id| name)?$",
    "demographic": r"age|sex|gender|race|ethnic\w*|ancestry|bmi|smok\w*|birth|menopaus\w*",
    "outcome": r"surviv\w*|os|[pdr]fs|dss|dmfs|death|dead|vital|follow ?up|relapse\w*|recurr\w*|respon\w*"
    r"|outcome|event|censor\w*|progress\w*|label|class|dx|target|diagnos\w*|disease|phenotype",
    "technical": r"chip|slide|kit|cent(er|re)|hospital|clinic|library|preserv\w+|fixati\w+"
    r"|rqn|dv|(pct|percent) (\w+ )?mi?to?"
    r"|institut\w*|lab|laboratory|date|cohort|study|data ?set|platform|instrument|machine|scan\w*|operator"
    r"|technician|lot|prep\w*|pool|seq\w*|protocol|chemistry|hyb\w*|extraction|process\w*|rin"
    r"|(?<!tumor )(?<!tumour )(?<!primary )(?<!biopsy )(?<!anatomic )(?<!metastatic )site",
    "biological": rf"{DISEASE_WORDS}|history|\w*type|tissue|organ|region|site|tumou?r"
    r"|cancer|status|state|condition|group|arm|treat\w*|therapy|drug|dose|stimul\w*|infect\w*|diet|time\w*"
    r"|days?|weeks?|months?|visit|strain|cluster\w*|score|size|purity"
    r"|source name|title|description|category",
}
_DATE_VALUES = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?/\d{2,4}|\d\d?[.-]\d\d?[.-]\d{4})([ t].*)?|[a-z]{3} \d\d? \d{4}"
)
_TECHNICAL_VALUES = (
    r"(batch|plate|run|lane|site|chip|flowcell|cohort|cent(er|re)|lab|pool|gse|gpl)[\W_]*(\d+|[a-z])|l00\d"
    rf"|{_DATE_VALUES}|20[0-3]\d[01]\d[0-3]\d|(mon|tues?|wed(nes)?|thu(rs)?|fri)(day)?"
    r"|ffpe|ff|fresh|((fresh|snap)\W?)?frozen|rna ?later"
)
_BIOLOGICAL_WORDS = (
    r"yes|no|true|false|pos(itive)?|neg(ative)?|high|low|mild|severe|wt|ko|mut(ant|ated)?|normal|healthy"
    r"|control|tumou?r|cancer|case|(un)?treated|vehicle|pre|post|basal|lum(inal|[ab])|grade|stage|(sub)?type"
    r"|day|week|i{2,3}|iv|(fe)?male"
)


@dataclass(frozen=True, eq=False)
class Factor:
    """A partition of the samples into blocks, one for each distinct value."""

    name: str
    codes: np.ndarray  # index into `levels`; -1 for a missing value
    levels: list[str]  # sorted
    heading: str = ""  # empty for a part of the ids

    @classmethod
    def from_values(cls, name: str, values: pd.Series | np.ndarray, heading: str = "") -> Self:
        """Values that differ only in case or spacing are one level."""
        codes, uniques = pd.factorize(np.asarray(values, dtype=object))
        texts = [" ".join(str(value).removesuffix(".0").split()) for value in uniques]
        spellings = {
            text.casefold(): text
            for text in sorted(texts)
            if not MISSING_ANNOTATION.fullmatch(text.casefold())
        }
        indices = {key: index for index, key in enumerate(spellings)}
        recoded = np.array([*(indices.get(text.casefold(), -1) for text in texts), -1])
        return cls(name, recoded[codes], list(spellings.values()), heading)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))

    @cached_property
    def blocks(self) -> np.ndarray:
        """Codes from 0 in which each sample with a missing value is a block of its own."""
        return np.where(self.codes < 0, len(self.levels) + np.cumsum(self.codes < 0) - 1, self.codes)

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """Each sample's value as a number, if at least 80% of the levels are numbers."""
        numbers = pd.to_numeric(np.array(self.levels, dtype=object), errors="coerce").astype(float)
        return np.append(numbers, np.nan)[self.codes] if np.isfinite(numbers).mean() >= 0.8 else None

    def parse_dates(self) -> np.ndarray | None:
        """Each sample's date in days, if all levels are dates."""
        if not self.matches(_DATE_VALUES):
            return None
        is_day_first = any(re.match(r"(1[3-9]|[23]\d)\D|\d\d?\.", level) for level in self.levels)
        dates = pd.to_datetime(self.levels, errors="coerce", format="mixed", dayfirst=is_day_first, utc=True)
        return np.append((dates - dates.min()) / pd.Timedelta(days=1), np.nan)[self.codes]

    @cached_property
    def topic(self) -> Topic:
        """What the heading, or else the values, suggest that the factor records."""
        level_count = len(self.levels)
        if re.match(SUBJECT_HEADING, self.heading) and (level_count > 3 or self.has_id_values):
            return "subject"  # but not "patient: 0, 1" or "donor: living, deceased"
        if self.has_heading_word(BATCH_WORDS):
            return "technical"
        for topic, pattern in _HEADING_WORDS.items():
            if self.has_heading_word(pattern) or (topic == "technical" and self.matches(_TECHNICAL_VALUES)):
                return topic
        if level_count == 2 and self.matches(SEX_VALUES):
            return "demographic"
        text = " ".join(self.levels[:8])
        has_words = re.search(rf"(?i)(?<![a-z])({_BIOLOGICAL_WORDS})(?![a-z])", text)
        return "biological" if level_count < 8 and (has_words or self.matches("-?1|0")) else "unknown"

    @property
    def has_id_values(self) -> bool:
        """Whether the values are numbered or lettered, like P01 or B, and not words or 0 and 1."""
        return self.matches(r"[a-z #._-]*\d[\d._-]*|([a-z]+[ _-])?[a-h]") and not self.matches("0|1")

    @property
    def has_id_heading(self) -> bool:
        return bool(re.search(r"(?i:[\W_](id|no|nr|number))$|[a-z]I[Dd]$", self.heading))

    @property
    def has_fractions(self) -> bool:
        return self.numbers is not None and bool(np.any(self.numbers > np.floor(self.numbers)))

    def has_heading_word(self, pattern: str) -> bool:
        """Whether `pattern` matches whole words of the heading, in lower case and without digits."""
        words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.heading)).lower()
        return bool(re.search(rf"\b({pattern})\b", words))

    def matches(self, pattern: str) -> bool:
        """Whether every level matches `pattern`, in any case."""
        return all(map(re.compile(pattern, re.IGNORECASE).fullmatch, self.levels))

    def get_labels(self, missing: object = "unknown") -> np.ndarray:
        """Each sample's level."""
        return np.array([*self.levels, missing], dtype=object)[self.codes]


def list_factors(annotations: pd.DataFrame) -> list[Factor]:
    """A factor for each annotation with at least two values."""
    factors = (Factor.from_values(str(name), column, str(name)) for name, column in annotations.items())
    return [factor for factor in factors if len(factor.levels) > 1]


def extract_stems(ids: list[str], source: str) -> Iterator[Factor]:
    """The distinct partitions by the leading, the trailing or single tokens of the ids.

    >>> [stem.levels for stem in extract_stems(["P1_a", "P1_b", "P2_a", "P2_b"], "ids")]
    [['P1', 'P2'], ['a', 'b']]
    """
    seen = set()
    for stems in _generate_parts(ids):
        codes, levels = pd.factorize(np.array(stems, dtype=object))
        if 1 < len(levels) < len(ids) and "" not in levels and codes.tobytes() not in seen:
            seen.add(codes.tobytes())
            yield Factor.from_values(f"a part of {source}", np.array(stems, dtype=object))


def _generate_parts(ids: list[str]) -> Iterator[list[str]]:
    # Fields between separators are tried as well as runs of letters or digits, which split codes like A1B2.
    for pattern in (r"[\W_]*[^\W_]+", r"[\W_]*(?:\d+|[^\W\d_]+)"):
        tokens = list(map(re.compile(pattern).findall, ids))
        counts = set(map(len, tokens))
        for n in range(1, min(max(counts), MAX_ID_TOKENS)):
            for part in (slice(n), slice(-n), slice(-n, None), slice(n, n + 1))[: 3 + (len(counts) == 1)]:
                yield ["".join(row[part]).strip("_-. ") for row in tokens]
    sizes = set(Counter(text[:-1] for text in ids).values())
    if len(sizes) == 1 and min(sizes) <= 4:  # the last character numbers the replicates
        yield [text[:-1] for text in ids]
    for prefix in sorted(set(re.findall(r"([A-Za-z]+)\d", min(ids)))):  # a numbered field at any position
        yield [match[0] if (match := re.search(rf"{prefix}\d+", text)) else "" for text in ids]


def join_labels(columns: Sequence[pd.Series | np.ndarray]) -> np.ndarray:
    """One label for each sample from several columns of labels."""
    return np.array([" / ".join(map(str, row)) for row in zip(*columns, strict=True)], dtype=object)


def combine_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes from 0 for the combinations of two sets of codes."""
    return np.unique((first + 1) * (second.max() + 2) + second + 1, return_inverse=True)[1]


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether each block of `inner` lies within one block of `outer`."""
    return bool(combine_codes(inner, outer).max() + 1 == len(np.unique(inner)))


def compute_mixed_share(blocks: np.ndarray, outcome_codes: np.ndarray) -> float:
    """The share of samples whose block holds more than one outcome."""
    blocks = blocks + 1
    first_indices = np.unique(combine_codes(blocks, outcome_codes), return_index=True)[1]
    return float(np.mean(np.bincount(blocks[first_indices])[blocks] > 1))
