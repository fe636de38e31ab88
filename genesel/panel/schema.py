"""A panel's fields, which are also the keys of panel.json, and the migrations of its earlier versions."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from genesel.design.duplicates import Fingerprints
from genesel.models.solver import LinearModel
from genesel.outcomes.calibration import AnyCalibration
from genesel.panel.quality_control import Limits, compute_chance_distance
from genesel.preprocessing.covariates import Covariate
from genesel.preprocessing.recipe import Recipe

FORMAT, VERSION = "genesel-panel", 3
CHECKED_KEYS = ("transform", "intercept", "genes", "references", "covariates", "covariate_terms")
MAX_COVARIATE_EFFECT = 10  # in summed effects of the genes; version 2 does not store a covariate's range


def _parse_table(texts: list[str], numbers: list[str], rows: object) -> pd.DataFrame:
    """A table by its first text column. Any columns beyond `texts` and `numbers` hold numbers too."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if not isinstance(rows, list | dict):
        raise ValueError("it must be a table")
    table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=texts + numbers)
    if absent := [name for name in texts + numbers if name not in table]:
        raise ValueError(f"it lacks {absent[0]!r}")
    for name, column in table.drop(columns=texts).items():
        if len(column) and (column.dtype.kind not in "if" or not np.isfinite(column).all()):
            raise ValueError(f"{name!r} must hold finite numbers")
    return table.astype({name: "str" if name in texts else float for name in table}).set_index(texts[0])


def _declare_table(*numbers: str, key: str = "feature", orient: str = "records") -> Any:
    texts = [key, "gene"] if key == "feature" else [key]
    serializer = PlainSerializer(lambda table: table.reset_index().to_dict(orient))
    return Annotated[pd.DataFrame, PlainValidator(partial(_parse_table, texts, list(numbers))), serializer]


GeneTable: Any = _declare_table("fill", "sd")
ReferenceTable: Any = _declare_table("offset")
TermTable: Any = _declare_table("fill", key="term")
SentinelTable: Any = _declare_table("typical")
CeilingTable: Any = _declare_table("ceiling", orient="list")


@dataclass(frozen=True)
class CovariateModel:
    """The model of the covariate terms without the genes."""

    weights: list[float] | list[list[float]]
    intercept: float | list[float]
    calibration: AnyCalibration


class StoredPanel(BaseModel):
    """What a panel consists of. docs/formats.md describes the columns of its tables."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    about: dict[str, Any]  # how the panel was made, and how well it did
    transform: str
    intercept: float | list[float]
    calibration: AnyCalibration = Field(discriminator="kind")
    covariates: list[Covariate]
    genes: GeneTable
    references: ReferenceTable
    covariate_terms: TermTable
    covariate_model: CovariateModel | None = None
    sentinels: SentinelTable  # the training tissue's strongest genes
    dropouts: list[str]  # the features whose undetected values become `dropout_value`, or else missing
    dropout_value: float | None = Field(None, gt=0)
    limits: Limits
    fingerprints: list[Fingerprints]
    id_hashes: str = ""  # of the training samples, from `hash_sample_ids`
    recalibration_hashes: list[str] = []  # of the ids and of the values of the samples that it was adapted to
    ceilings: CeilingTable  # each gene's 90th percentile

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        Recipe(self.transform)
        self.calibration.check(np.size(self.intercept))
        if self.genes.empty or self.genes.index.has_duplicates:
            raise ValueError("'genes' is empty, or repeats a feature")
        columns = [*self.calibration.weight_columns, *self.calibration.centroid_columns]
        if absent := [name for name in columns if name not in self.genes]:
            raise ValueError(f"'genes' lacks {absent[0]!r}")
        return self

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names; of two, the negative and the positive one. Empty for other outcomes."""
        return self.calibration.classes

    @property
    def centroids(self) -> np.ndarray:
        """The genes' training means for each class, or for low and high scores."""
        return self.genes[list(self.calibration.centroid_columns)].to_numpy().T

    @property
    def model(self) -> LinearModel:
        """The model of the genes and then the covariate terms."""
        columns = list(self.calibration.weight_columns)
        weights = np.vstack([table.reindex(columns=columns) for table in (self.genes, self.covariate_terms)])
        weights = np.ascontiguousarray(weights if len(columns) > 1 else weights[:, 0], dtype=float)
        return LinearModel(weights, np.array(self.intercept))

    @property
    def is_recalibrated(self) -> bool:
        return "recalibration" in self.about

    def list_features(self) -> pd.Series:
        """The genes of the panel, its references and its sentinels, by feature id."""
        return pd.concat([table["gene"] for table in (self.genes, self.references, self.sentinels)])

    def format_document(self) -> str:
        """The text of panel.json, with one line for each row of a table."""
        fields = self.model_dump()
        names = fields["calibration"].pop("classes")
        classes = dict(zip(("negative", "positive"), names, strict=True)) if len(names) == 2 else names
        document = {"format": FORMAT, "version": VERSION, "classes": classes, **fields}
        lines = []
        for key, value in (document | {"checksum": _compute_checksum(document)}).items():
            is_table = isinstance(value, list) and value and isinstance(value[0], dict)
            rows = [json.dumps(row, allow_nan=False) for row in (value if is_table else [value])]
            lines.append(f' "{key}": ' + ("[\n  " + ",\n  ".join(rows) + "\n ]" if is_table else rows[0]))
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def parse_document(cls, content: bytes) -> Self:
        """Read any version. Raises `ValueError`, or `KeyError` for a missing key."""
        document = json.loads(content)
        if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
            raise ValueError(f"its 'format' is not {FORMAT!r}")
        if (version := document.pop("version")) not in range(1, VERSION + 1):
            raise ValueError(f"it has version {version!r}; upgrade genesel to read it")
        if version == 1:  # two classes, no calibration and no checksum
            document |= {
                key: [] for key in ("covariates", "covariate_terms", "dropouts", "fingerprints", "ceilings")
            }
            document |= {"calibration": {"kind": "binary"}, "checksum": None}
        classes, checksum = document.pop("classes"), document.pop("checksum")
        if isinstance(document["calibration"], dict):
            is_pair = isinstance(classes, dict)
            document["calibration"]["classes"] = (
                [classes["negative"], classes["positive"]] if is_pair else classes
            )
        panel = cls.model_validate(document)
        if not (_is_consistent(panel) if version == 1 else checksum == _compute_checksum(document)):
            raise ValueError(
                "the model no longer fits its genes, so a gene was deleted or a number was edited"
            )
        if version < VERSION:
            _migrate_panel(panel)
        return panel


def _is_consistent(panel: StoredPanel) -> bool:
    """Two invariants reveal a deleted gene in version 1. The model scores each class's mean on its own
    side, and a distance limit at its lower bound encodes the number of genes."""
    counts = np.delete(np.arange(1, len(panel.genes) + 100), len(panel.genes) - 1)
    bounds = [
        compute_chance_distance(count, panel.about.get("training_samples") or 1) for count in counts.tolist()
    ]
    is_biased = np.max(panel.model.compute_scores(panel.centroids) * [1, -1]) > 0.25
    return not (is_biased or np.isclose(bounds, panel.limits.distance, rtol=1e-12, atol=0).any())


def _migrate_panel(panel: StoredPanel) -> None:
    """Derive what earlier versions lack. The classes of version 1 are taken as equally common."""
    genes, terms = panel.genes, panel.covariate_terms
    if "scale" not in genes:
        genes["center"], genes["scale"] = (
            genes["fill"],
            np.hypot(genes["sd"], np.ptp(panel.centroids, axis=0) / 2),
        )
    weights = np.abs(panel.model.weights.reshape(len(genes) + len(terms), -1)).max(axis=1) + 1e-300
    margins = pd.Series(
        MAX_COVARIATE_EFFECT * weights[: len(genes)] @ genes["scale"] / weights[len(genes) :], terms.index
    )
    limits = dict(
        zip(terms.index, zip(terms["fill"] - margins, terms["fill"] + margins, strict=True), strict=True)
    )
    panel.covariates = [
        replace(covariate, limits=limits.get(covariate.name)) for covariate in panel.covariates
    ]


def _compute_checksum(document: Mapping[str, Any]) -> str:
    """A hash of the model, which does not depend on the JSON's layout or on the order of its keys."""
    model = json.loads(json.dumps([document[key] for key in CHECKED_KEYS]), parse_int=float)
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()[:16]
