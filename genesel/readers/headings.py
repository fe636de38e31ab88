"""The headings that identify the role of a table's row or column."""

import re
from collections.abc import Collection
from itertools import product

from genesel._utils.errors import InputError, format_items
from genesel.preprocessing.transforms import CT_MEASURE


def normalize_heading(heading: str) -> str:
    """Remove case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", heading.lower())


def is_row_number_heading(heading: str) -> bool:
    """Whether people, R or pandas put this heading above row numbers."""
    return bool(re.fullmatch(rf"(?i)|v1|{ROW_NUMBERS}", heading))


def is_field_heading(heading: str) -> bool:
    """Whether a heading is that of an annotation, such as "Length" or "Entrez ID", even above numbers."""
    return heading.lower() in RESERVED_NAMES or bool(re.search(FEATURE_FIELDS, heading))


def _expand_spellings(words: str) -> frozenset[str]:
    endings = ["", *map("".join, product(["", " ", "_", "."], ["id", "name", "type"]))]
    return frozenset(map("".join, product(words.split(), endings)))


# Rows and columns with these names are read as text, even where they hold numbers.
SAMPLE_FIELDS = _expand_spellings(
    "class label target y outcome status group condition diagnosis phenotype response type batch plate site "
    "patient subject donor individual participant replicate time event"
)
RESERVED_NAMES = SAMPLE_FIELDS | _expand_spellings(
    "sample id uid name gene probe probeset feature entrez entrezgene entrez_gene symbol description "
    "accession chr chromosome start end strand length effectivelength eff_length gweight eweight total sum "
    "mean average basemean logfc logcpm aveexpr log2foldchange lfcse stat pvalue padj fdr"
)

# These patterns suit both `re` and RE2.
ROW_NUMBERS = r"x(\.\d)?|no\.?|nr\.?|#|row|index|level_\d|unnamed\W+\d+(\.\d)?|\.\.\.\d+"
# Numeric columns that describe features, such as "Entrez Gene", "gene_length" or "Detection Pval".
FEATURE_FIELDS = (
    r"(?i)entrez|[ _.]id$"
    r"|^(gene|transcript|tx|probe|exon|cds|chrom|sequence|effective)[ _.]?(length|start|end)$"
    r"|^((adj|detection)[ _.]?)?[pq][ _.-]?val(ue)?s?([ _.]?\d+)?$"
    r"|^(gene[ _.]chr|chromosome[ _.]name|(start|end)[ _.]position|(log2?[ _.]?)?fold[ _.]?change|log2fc)$"
)

# These are for normalized headings.
GENE_IDS = r"(gene|protein|probe|feature|entrez|ensembl|symbol|accession|idref).*"
IDS = re.compile(rf".*(id|names?|no|number|symbol)|(sample|patient).*|{GENE_IDS}")

# Above numbers a heading must be more specific than `IDS`, since BID and gene1 are genes.
NUMERIC_IDS = re.compile(
    r"(?i)id|uid|name|.*[ _.]id|case|barcode|(sample|patient|subject|gene|probe|feature|entrez|id_ref)\D*"
)

_AUXILIARY_MEASURE = re.compile(
    r"pval|detection|stde|sd$|^(sem?|cv)$|bead|narrays|peptide|precursors|coverage|msms|call|flag|length"
)
# What to read of several measures: MaxQuant's, GenomeStudio's, qPCR's, Olink's, salmon's, RSEM's, STAR's...
PREFERRED_MEASURE = re.compile(
    rf"lfq(intensity)?|avgsignal|{CT_MEASURE}|npx|numreads|(expected|est)counts?|unstranded|value"
)
MEASURE_AFFIX = re.compile(r"(?i)^LFQ.intensity\b|\bAVG_Signal\b")  # beside a sample's id


def is_auxiliary_measure(measure: str) -> bool:
    """Whether a column describes a sample's values, as a p-value or a peptide count does."""
    return bool(_AUXILIARY_MEASURE.search(normalize_heading(measure)))


def choose_measure(measures: Collection[str], layer: str | None) -> str:
    """Choose among the measures of a table that has several columns for each sample."""
    headings = {measure: normalize_heading(measure) for measure in measures}
    if layer is None:
        candidates = [name for name in measures if not is_auxiliary_measure(name)]
        candidates = [
            name for name in candidates if PREFERRED_MEASURE.fullmatch(headings[name])
        ] or candidates
    else:
        candidates = [name for name in measures if headings[name] == normalize_heading(layer)]
    if len(candidates) != 1:
        raise InputError(
            f"The table has these measures for each sample: {format_items(map(repr, measures), 20)}. "
            f"Choose one, as in `layer={next(iter(candidates or measures))!r}`."
        )
    return candidates[0]
