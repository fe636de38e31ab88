"""The data behind a page's gene search, which `templates/page.js` reads.

The file is gzipped: a JSON header with the names, a zero byte, the numbers, and the quartiles. Numbers are
float32 with about three digits, stored by byte position, and each quartile is one byte within its gene's
range. That fits 60,000 genes into a page that can be mailed.
"""

import json

import numpy as np
import pandas as pd
from isal import igzip

from genesel._utils.arrays import get_row_blocks
from genesel.differential.log_values import compute_log2_values
from genesel.knowledge import snapshot
from genesel.outcomes.metrics import format_metric
from genesel.study import Study

MAX_GENES = 70_000
MAX_BYTES = 3_000_000  # 4 MB in the page
MIN_GROUP_SIZE = 5  # the quartiles of fewer samples would give away their values


def encode_search_data(study: Study, table: pd.DataFrame) -> bytes:
    """Pack the rows of `Analysis.gene_table` in their order; the last ones are dropped if they do not fit."""
    table, effect = table.head(MAX_GENES), study.outcome.wording.effect_column
    groups = study.outcome.get_display_groups()
    sizes = {name: size for name, size in groups.value_counts().items() if size >= MIN_GROUP_SIZE}
    quartiles = _compute_quartiles(study, table.index, [groups == name for name in sizes])
    lowest, highest = (reduce(quartiles, initial=np.nan) for reduce in (np.fmin.reduce, np.fmax.reduce))
    steps = np.nan_to_num(254 * (quartiles - lowest) / (highest - lowest).clip(1e-12), nan=255).round()
    columns = table.reindex(columns=[effect, f"{effect}_low", f"{effect}_high", "p_value", "fdr"]).to_numpy(
        float, copy=True
    )
    columns[:, 3:] = -np.log10(columns[:, 3:].clip(1e-300))
    with np.errstate(over="ignore"):
        numbers = np.vstack([columns.T, lowest, highest]).astype("<f4", order="C")
    numbers = (numbers.view("<u4") + 0x800) & 0xFFFFF000  # rounds to 11 bits of mantissa
    features = study.features.loc[table.index]
    header = {
        "ids": table.index.tolist(),
        "symbols": features["symbol"].tolist(),
        "aliases": _list_aliases(features["entrez"]),
        "classes": table["fold_change_class"].fillna("").tolist() if "fold_change_class" in table else [],
        "groups": [f"{name} ({size})" for name, size in sizes.items()],
        "effect": format_metric(effect, capital=True),
        "isRatio": effect.endswith("ratio"),
        "panelSize": int(table["in_panel"].sum()),
        "featureCount": study.X.shape[1],
    }
    planes = numbers.astype("<u4").reshape(-1, 1).view(np.uint8).T[1:]
    parts = [
        json.dumps(header, separators=(",", ":")).encode(),
        b"\0",
        planes.tobytes(),
        steps.astype(np.uint8).tobytes(),
    ]
    content = igzip.compress(b"".join(parts), mtime=0)
    if len(content) > MAX_BYTES:
        return encode_search_data(study, table.head(int(0.98 * len(table) * MAX_BYTES / len(content))))
    return content


def _compute_quartiles(study: Study, features: pd.Index, masks: list[np.ndarray]) -> np.ndarray:
    """Three rows for each mask x `features`, of the values that the statistics are computed from."""
    values, indices = compute_log2_values(study, [])
    columns = study.X.columns[indices].get_indexer(features)
    quartiles = np.full((len(masks), 3, len(columns)), np.nan)
    for block in get_row_blocks(values.T):
        for result, mask in zip(quartiles, masks, strict=True):
            ordered = np.sort(values.take(columns[block], axis=1)[mask].T)  # NaN sorts last
            counts = np.count_nonzero(~np.isnan(ordered), axis=1)
            positions = np.outer(counts - 1, [0.25, 0.5, 0.75])
            lower, upper = (
                np.take_along_axis(ordered, f(positions).astype(int), 1) for f in (np.floor, np.ceil)
            )
            result[:, block] = np.where(
                counts >= MIN_GROUP_SIZE, (lower + (upper - lower) * (positions % 1)).T, np.nan
            )
    return np.where(columns >= 0, quartiles.reshape(-1, len(columns)), np.nan)


def _list_aliases(entrez_ids: pd.Series) -> list[str]:
    """Each feature's Entrez id and its gene's aliases, separated by spaces."""
    texts = {key: key for key in entrez_ids.tolist()}
    if any(texts):
        aliases = snapshot.load_arrow_table("aliases")
        for alias, key in zip(
            aliases["key"].to_pylist(), aliases["entrez"].cast("string").to_pylist(), strict=True
        ):
            if key in texts:
                texts[key] += f" {alias}"
    return [texts[key] for key in entrez_ids.tolist()]
