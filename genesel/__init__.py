"""Find marker genes in expression data, with honest estimates of how well they predict."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Each name is imported on first use, so that `import genesel` loads no heavy library.
_MODULES = {
    "Continuous": "outcomes",
    "InputError": "_utils.errors",
    "Panel": "panel.model",
    "Recipe": "preprocessing.recipe",
    "Report": "reporting.report",
    "Study": "study",
    "Survival": "outcomes",
    "analyze": "analysis",
    "combine": "cohorts",
    "connect_scheduler": "_utils.parallel",
    "differential_expression": "differential",
    "evaluate": "validation.evaluation",
    "go_similarity": "knowledge.similarity",
    "load": "datasets",
    "load_study": "inputs",
    "permutation_test": "validation.permutation",
    "rank_gene_sets": "differential.gene_sets",
    "read": "readers",
    "selector": "methods",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'genesel' has no attribute {name!r}")
    return getattr(import_module(f"genesel.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
