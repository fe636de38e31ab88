"""The registered public data sets."""

import os
import re
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError
from genesel._utils.resources import PathLike, fetch, get_bundled_path
from genesel.knowledge.genes import resolve
from genesel.knowledge.identifiers import ACCESSION
from genesel.knowledge.matching import load_probe_symbols
from genesel.outcomes.continuous import Continuous
from genesel.outcomes.survival import Survival
from genesel.preprocessing.recipe import Recipe
from genesel.readers import read
from genesel.readers.dataset_file import is_dataset_file
from genesel.readers.formats import parse_source
from genesel.readers.genepattern import read_cls
from genesel.readers.matrix import Hints, Matrix
from genesel.study import Study

if TYPE_CHECKING:
    from xarray import DataArray


type StudyArguments = dict[str, Any]  # keyword arguments of `Study`
DLBCL_SURVIVAL_MONTHS = 48


class Dataset(NamedTuple):
    """The source and the preprocessing of a registered data set."""

    title: str
    read: Callable[[], StudyArguments]
    classes: tuple[str, ...] | None  # of two, the second is positive
    recipe: tuple[str] | tuple[str, bool] | tuple[str, bool, str]  # positional arguments of `Recipe`
    platform: str | None = None
    disease: str = "cancer"  # a word of CancerMine's disease names


def load(name: PathLike, *, raw: bool = False) -> Study:
    """Load a registered data set, preprocessed as in its paper, or a YAML dataset file.

    With `raw=True` the values are not preprocessed.

    >>> load("leukemia38").X.shape
    (38, 3051)
    """
    name = os.fspath(name)
    if is_dataset_file(name):
        study = read(name)
        return study.replace(X=study.raw, recipe=Recipe()) if raw else study
    if name not in DATASETS:
        raise InputError(
            f"Unknown data set {name!r}. Pass a dataset file (.yml), or choose from: {', '.join(DATASETS)}."
        )
    dataset = DATASETS[name]
    # Inferred groups or batches would change the papers' splits.
    arguments: StudyArguments = {"groups": "none", "batches": "none"} | dataset.read()
    if dataset.platform:
        notes = arguments["notes"] = []
        arguments["features"] = resolve(arguments["X"].columns, platform=dataset.platform, notes=notes)
    recipe = Recipe() if raw else Recipe(*dataset.recipe)
    return Study(**arguments, classes=dataset.classes, recipe=recipe, name=name)


def read_r_objects(file: str, *, convert_classes: bool = True) -> dict[str, Any]:
    """The objects of a registered R data file."""
    import rdata

    constructors = rdata.conversion.DEFAULT_CLASS_MAP if convert_classes else {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # R classes that rdata lacks
        return rdata.read_rda(fetch(file), constructor_dict=constructors)


def _convert_to_frame(table: DataArray | pd.DataFrame) -> pd.DataFrame:
    frame = table.to_pandas() if hasattr(table, "to_pandas") else table
    return frame.rename(index=str, columns=str).rename_axis(index="sample", columns=None)


def _read_r_list(file: str, name: str) -> StudyArguments:
    elements = read_r_objects(file)[name]
    return {"X": _convert_to_frame(elements["x"]), "y": list(elements["y"])}


def _read_expression_set(file: str, name: str, label: str, classes: dict[str, str]) -> StudyArguments:
    expression_set = read_r_objects(file)[name]
    return {
        "X": _convert_to_frame(expression_set.assayData["exprs"].T),
        "y": [classes.get(text, text) for text in expression_set.phenoData.data[label]],
    }


def _parse_file(file: str) -> Matrix:
    """Parse a registered matrix with all of its features: the papers kept their control probes."""
    return parse_source(fetch(file), Hints())


def _read_labeled_file(file: str) -> StudyArguments:
    matrix = _parse_file(file)
    labels = matrix.samples.iloc[:, -1].replace({"Tumor": "tumour", "Normal": "normal"})
    return {"X": matrix.values, "y": labels.rename(None)}


def _read_leukemia38() -> StudyArguments:
    table = pd.read_csv(get_bundled_path("data/leukemia38.tsv.xz"), sep="\t", index_col="probe")
    features = _resolve_described(table.index, table.pop("description"))
    return {"X": table.T.rename_axis("sample"), "y": [sample[:3] for sample in table], "features": features}


def _read_colon() -> StudyArguments:
    arguments = _read_labeled_file("colon/Colon.arff")
    patients = [abs(int(number)) for number in fetch("colon/tissues.txt").read_text().split()]
    return arguments | {"groups": patients, "features": _resolve_colon(arguments["X"].columns)}


def _resolve_described(names: Iterable[str], descriptions: Iterable[str]) -> pd.DataFrame:
    """Resolve Hu6800 probes by accession, then by descriptions such as "CST3 Cystatin C".

    The first word counts only if it is in upper case and a capitalised phrase follows it.
    """
    words = pd.Series(list(descriptions)).str.extract(r"^([A-Z][A-Z0-9-]{2,}) [A-Z][a-z]", expand=False)
    return _fill_unmatched(resolve(names), resolve(words.fillna(""), species="human"), "description")


def _resolve_colon(names: Iterable[str]) -> pd.DataFrame:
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


def _fill_unmatched(features: pd.DataFrame, others: pd.DataFrame, matched_by: str) -> pd.DataFrame:
    """Give each feature that has no gene the gene in the same row of `others`."""
    mask = (features["entrez"] == "") & (others["entrez"] != "")
    features.loc[mask] = others.assign(name=features["name"], matched_by=matched_by)[mask]
    return features


def _read_dlbcl(*, dichotomize: bool) -> StudyArguments:
    arguments = _read_labeled_file("dlbcl/DLBCL-Stanford.arff")
    row_ids = pd.read_csv(get_bundled_path("data/dlbcl_row_ids.tsv"), sep="\t", index_col="sample")
    rows = row_ids["arff_row_1based"] - 1
    clinical = read_r_objects("dlbcl/DLBCL.rda")["DLBCL"].set_index("DLCLid").loc[rows.index]
    arguments = {
        "X": arguments["X"].iloc[rows].set_axis(rows.index),
        "samples": arguments["y"].iloc[rows].set_axis(rows.index).to_frame("subtype"),
    }
    if dichotomize:
        months = clinical["time"]
        return arguments | {"y": ["died" if time < DLBCL_SURVIVAL_MONTHS else "survived" for time in months]}
    return arguments | _build_survival(clinical["time"], clinical["cens"], "Months")


def _build_survival(time: pd.Series, event: pd.Series, unit: str) -> StudyArguments:
    return {"y": Survival(time.to_numpy(float), event.to_numpy(int), name=unit)}


def _read_pomeroy() -> StudyArguments:
    arguments = _read_r_list("cohorts/pomeroy.RData", "pomeroy")
    # This copy writes every underscore of a probe id as a hyphen.
    arguments["X"].columns = [re.sub(r"-(?!HT\d)", "_", name) for name in arguments["X"].columns]
    return arguments


def _read_armstrong() -> StudyArguments:
    values = _parse_file("cohorts/Leukemia_hgu95av2.gct").values
    return {"X": values, "y": read_cls(fetch("cohorts/Leukemia.cls"))}


def _read_srbct() -> StudyArguments:
    elements = read_r_objects("multiclass/SRBCT.rda")["SRBCT"]
    # The prefix keeps clone numbers from being resolved as Entrez ids.
    names = [f"IMAGE:{clone}" for clone in elements["gene.names"]["Image.Id."]]
    features = pd.DataFrame({"name": names, "symbol": "", "entrez": ""}).assign(
        description=elements["gene.names"]["Gene.Description"].fillna("").to_numpy(str),
        matched_by="unknown",
        other_genes="",
    )
    labels = [("EWS", "BL", "NB", "RMS")[int(code) - 1] for code in elements["Y"]]
    return {
        "X": _convert_to_frame(pd.DataFrame(elements["X"], columns=names)),
        "y": labels,
        "features": features,
    }


def _read_scanb(outcome_name: str) -> StudyArguments:
    values = _convert_to_frame(read_r_objects("scanb/exprBC.rda")["exprBC"].T)
    clinical = _convert_to_frame(read_r_objects("scanb/samplesBC.rda")["samplesBC"].set_index("title"))
    clinical = clinical.loc[values.index].rename(columns={"age_at_diagnosis": "age", "nhg": "grade"})
    if outcome_name == "subtype":
        return {"X": values, "y": list(clinical["pam50_subtype"])}
    if outcome_name == "er":
        status = clinical["er_status"].astype(float).dropna()
        return {"X": values.loc[status.index], "y": np.where(status, "ER+", "ER-")}
    covariates = clinical[["age", "grade", "er_status", "her2_status"]].astype(
        {"grade": object, "er_status": float, "her2_status": float}
    )
    outcome = _build_survival(clinical["overall_survival_days"], clinical["overall_survival_event"], "Days")
    return {"X": values, "covariates": covariates} | outcome


def _read_lenz(name: str) -> StudyArguments:
    table = _convert_to_frame(read_r_objects(f"survival/{name}.rda")[name])
    table.index = f"{name}_" + table.index  # both cohorts number their samples from V2
    outcome = _build_survival(table.pop("survtime"), table.pop("status"), "Years")
    return {"X": table.rename_axis("sample")} | outcome


def _read_riboflavin() -> StudyArguments:
    # rdata cannot convert a data frame that has a matrix column.
    columns = read_r_objects("continuous/riboflavin.RData", convert_classes=False)["riboflavin"]
    outcome = Continuous(columns["y"], name="log production rate")
    return {"X": _convert_to_frame(columns["x"]), "y": outcome, "groups": None}


def _read_liver_toxicity() -> StudyArguments:
    tables = read_r_objects("continuous/liver.toxicity.rda")["liver.toxicity"]
    log_alt = np.log10(tables["clinic"]["ALT.IU.L."].to_numpy(float))
    return {"X": _convert_to_frame(tables["gene"]), "y": Continuous(log_alt, name="log10 ALT")}


def _read_asthma() -> StudyArguments:
    objects = read_r_objects("cohorts/asthma.RData")
    labels = ["asthma" if label == "Yes" else "control" for label in objects["classes"]]
    return {"X": _convert_to_frame(objects["measurements"]), "y": labels}


def _read_marfan() -> StudyArguments:
    objects = read_r_objects("cohorts/marfan_GDS2960.RData")
    labels = [str(objects["phenotypesLevels"][int(code)]) for code in objects["phenotypes"]]
    return {"X": _convert_to_frame(objects["exprsdata"].T), "y": labels}


def _read_mouse_flu() -> StudyArguments:
    values = _convert_to_frame(pd.read_csv(fetch("mouse/GSE96870_counts_cerebellum.csv"), index_col=0).T)
    sheet = pd.read_csv(fetch("mouse/GSE96870_coldata_cerebellum.csv"), index_col=0).loc[values.index]
    return {"X": values, "y": list(sheet["infection"]), "samples": sheet[["sex"]]}


def _read_cohort(collection: str, author: str, classes: dict[str, str]) -> StudyArguments:
    """Read one study of a list whose matrices have the class labels as column names."""
    values = _convert_to_frame(read_r_objects(f"multicohort/{collection}.rda")[collection][author].T)
    labels = values.index.map(classes)
    values = values.set_axis([f"{author}_{number}" for number in range(1, len(values) + 1)])
    return {"X": values[labels.notna()].rename_axis("sample"), "y": list(labels.dropna())}


_LEUKEMIAS, _TISSUES, _OUTCOMES = ("ALL", "AML"), ("normal", "tumour"), ("survived", "died")
_GLIOMAS = ("lower-grade", "glioblastoma")
_AS_GIVEN, _Z_SCORE, _INTENSITIES = ("none", False), ("none", True), ("intensities", True)
_DLBCL_RECIPE = ("none", True, "fuzzy-go")

# fmt: off
DATASETS = {
    "leukemia38": Dataset("Leukemia, training set (Golub 1999)",
        _read_leukemia38, _LEUKEMIAS, _Z_SCORE, disease="leukemia"),
    "leukemia": Dataset("Leukemia (Golub 1999)",
        partial(_read_r_list, "leukemia/golub.RData", "golub"), _LEUKEMIAS, _Z_SCORE, "GPL80", "leukemia"),
    "prostate": Dataset("Prostate cancer (Singh 2002)",
        partial(_read_labeled_file, "prostate/prostate_tumorVSNormal_train.arff"),
        _TISSUES, _Z_SCORE, "GPL8300", "prostate"),
    "colon": Dataset("Colon cancer (Alon 1999)", _read_colon, _TISSUES, ("log10", True), disease="colon"),
    "dlbcl": Dataset("Four-year survival in DLBCL (Alizadeh 2000)",
        partial(_read_dlbcl, dichotomize=True), _OUTCOMES, _DLBCL_RECIPE, disease="dlbcl"),
    "lymphoma-shipp": Dataset("DLBCL against follicular lymphoma (Shipp 2002)",
        partial(_read_labeled_file, "cohorts/DLBCL.csv"), ("FL", "DLBCL"), _INTENSITIES, "GPL80", "lymphoma"),
    "lung-gordon": Dataset("Mesothelioma against lung adenocarcinoma (Gordon 2002)",
        partial(_read_r_list, "cohorts/gordon.RData", "gordon"),
        ("adenocarcinoma", "mesothelioma"), _INTENSITIES, "GPL8300", "lung"),
    "cns-pomeroy": Dataset("Survival in medulloblastoma (Pomeroy 2002)",
        _read_pomeroy, _OUTCOMES, _Z_SCORE, "GPL80", "medulloblastoma"),
    "sex-pickrell": Dataset("Sex in lymphoblastoid RNA-seq (Pickrell 2010)",
        partial(_read_expression_set, "cohorts/pickrell.rda", "pickrell.eset", "gender", {}),
        ("female", "male"), ("counts",)),
    "prostate-welsh": Dataset("Prostate cancer (Welsh 2001)",
        partial(_read_labeled_file, "prostate/prostate_tumorVSNormal_test.arff"),
        _TISSUES, _INTENSITIES, "GPL8300", "prostate"),
    "leukemia-armstrong": Dataset("Leukemia (Armstrong 2002)",
        _read_armstrong, _LEUKEMIAS, _INTENSITIES, "GPL8300", "leukemia"),
    "colon-gse4183": Dataset("Colon cancer (GSE4183)",
        partial(_read_expression_set, "cohorts/GSE4183.rda", "GSE4183", "Group",
            {"c": "normal", "d": "tumour"}),
        _TISSUES, _AS_GIVEN, "GPL570", "colon"),
    "asthma": Dataset("Asthma in nasal RNA-seq", _read_asthma, ("control", "asthma"), _AS_GIVEN),
    "marfan": Dataset("Marfan syndrome (GDS2960)", _read_marfan, ("non-MFS", "MFS"), _AS_GIVEN),
    "mouse-flu": Dataset("Influenza A infection in mouse cerebellum (Blackmore 2017)",
        _read_mouse_flu, ("NonInfected", "InfluenzaA"), ("counts",)),
    "srbct": Dataset("Four small round blue cell tumours (Khan 2001)",
        _read_srbct, None, ("log10",), disease="sarcoma"),
    "scanb": Dataset("PAM50 subtypes of breast cancer (SCAN-B)",
        partial(_read_scanb, "subtype"), None, _AS_GIVEN, disease="breast"),
    "scanb-er": Dataset("Oestrogen receptor status in breast cancer (SCAN-B)",
        partial(_read_scanb, "er"), ("ER-", "ER+"), _AS_GIVEN, disease="breast"),
    "scanb-survival": Dataset("Overall survival in breast cancer, with clinical covariates (SCAN-B)",
        partial(_read_scanb, "survival"), None, _AS_GIVEN, disease="breast"),
    "lymphoma-chop": Dataset("Survival in DLBCL under CHOP (Lenz 2008)",
        partial(_read_lenz, "chop"), None, _AS_GIVEN, "GPL570", "lymphoma"),
    "lymphoma-rchop": Dataset("Survival in DLBCL under R-CHOP (Lenz 2008)",
        partial(_read_lenz, "rchop"), None, _AS_GIVEN, "GPL570", "lymphoma"),
    "dlbcl-survival": Dataset("Survival in DLBCL, with censoring (Alizadeh 2000)",
        partial(_read_dlbcl, dichotomize=False), None, _DLBCL_RECIPE, disease="dlbcl"),
    "riboflavin": Dataset("Log riboflavin production rate of Bacillus subtilis (Buhlmann 2014)",
        _read_riboflavin, None, _AS_GIVEN),
    "liver-toxicity": Dataset("Log10 serum ALT in rats given acetaminophen (Bushel 2007)",
        _read_liver_toxicity, None, _AS_GIVEN),
    **{
        f"prostate-{author.lower()}": Dataset(f"Prostate cancer ({author} {year})",
            partial(_read_cohort, "prostate", author, {"Normal": "normal", "Primary": "tumour"}),
            _TISSUES, _AS_GIVEN, disease="prostate")
        for author, year in (("Yu", 2004), ("Lapointe", 2004), ("Tomlins", 2007), ("Varambally", 2005))
    },
    **{
        f"glioma-{author.lower()}": Dataset(f"Glioblastoma against lower-grade glioma ({author})",
            partial(_read_cohort, "brain", author, dict(zip("12", _GLIOMAS, strict=True))),
            _GLIOMAS, _AS_GIVEN, disease="glioma")
        for author in ("Freije", "Phillips", "Sun", "Petalidis", "Gravendeel", "Paugh")
    },
}
# fmt: on
