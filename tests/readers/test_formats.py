"""GCT, RES, CLS, ARFF, GEO and h5ad files: generated, and real."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff
from scipy.sparse import csr_matrix

import genesel as gs
from genesel import InputError
from genesel.readers import read_matrix, source
from genesel.readers.genepattern import read_cls


def make_table(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(2, 9), rng.integers(10, 150))).round(rng.integers(1, 17))
    values[1:, 1:][rng.random(values[1:, 1:].shape) < 0.05] = np.nan
    return pd.DataFrame(values).add_prefix("GSM", axis=0).add_prefix("g")


def list_kinds(table):
    return ["ab"[n % 2] for n in range(len(table))]


def format_line(*cells):
    return "\t".join(map(str, cells)) + "\n"


def format_rows(table, *extra):
    return "".join(format_line(gene, *extra, *values) for gene, values in table.items())


def write_gct12(t):
    return (
        "#1.2\t\t\n"
        + format_line(*t.shape[::-1])
        + format_line("Name", "Description", *t.index)
        + format_rows(t, "12")
    )


def write_gct13(t):
    head = (
        format_line(*t.shape[::-1], 2, 1)
        + format_line("id", "x", "y", *t.index)
        + format_line("kind", "na", "na", *list_kinds(t))
    )
    return "#1.3\n" + head + format_rows(t, "1", "z")


def write_res(t):
    body = "".join(
        format_line("a gene", gene, *(f"{value}\tP" for value in values)) for gene, values in t.items()
    )
    return (
        format_line("Description", "Accession", "\t\t".join(t.index)) + "\n" + format_line(t.shape[1]) + body
    )


def write_arff(t):
    head = "% made here\n@RELATION r\n" + "".join(f"@attribute '{gene}' real\n" for gene in t)
    body = t.assign(kind=list_kinds(t)).to_csv(header=False, index=False, na_rep="?")
    return head + "@attribute kind {a,b}\n@data\n% a, comment\n" + body


def write_series_matrix(t):
    mixed = [(f'"kind: {kind}"', '"age: 3"')[:: (-1) ** (n % 3)] for n, kind in enumerate(list_kinds(t))]
    head = '!Series_title\t"x"\n' + format_line("!Sample_geo_accession", *t.index)
    head += "".join(format_line("!Sample_characteristics_ch1", *cells) for cells in zip(*mixed, strict=True))
    body = format_line("ID_REF", *t.index) + format_rows(t)
    return f"{head}!series_matrix_table_begin\n{body}!series_matrix_table_end\n"


def write_gds(t):
    subset = "^SUBSET = {0}\n!subset_description = {0}\n!subset_sample_id = {1}\n!subset_type = kind\n"
    head = "^DATASET = GDS1\n" + "".join(subset.format("ab"[n], ",".join(t.index[n::2])) for n in (0, 1))
    body = format_line("ID_REF", "IDENTIFIER", *t.index) + format_rows(t, "TP53")
    return f"{head}!dataset_table_begin\n{body}!dataset_table_end\n"


WRITERS = {
    "a.gct": write_gct12,
    "b.gct": write_gct13,
    "c.res": write_res,
    "d.arff": write_arff,
    "e.txt": write_series_matrix,
    "f.soft": write_gds,
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", WRITERS)
def test_random_files_round_trip(tmp_path, monkeypatch, name, seed):
    monkeypatch.setattr(source, "BLOCK_SIZE", 200)
    table = make_table(seed)
    content = WRITERS[name](table).replace("\n", "\r\n" if seed % 3 else "\n").encode()
    path = tmp_path / (name + ".gz" * (seed % 2))
    path.write_bytes(gzip.compress(content) if seed % 2 else content)
    matrix = read_matrix(path)
    np.testing.assert_array_equal(matrix.values, table)
    assert list(matrix.values) == list(table)
    assert name == "d.arff" or list(matrix.values.index) == list(table.index)
    assert name in ("a.gct", "c.res") or matrix.samples["kind"].tolist() == list_kinds(table)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "d.arff"])
def test_a_truncated_file_is_rejected(tmp_path, name):
    lines = WRITERS[name](make_table(0).iloc[:, :5]).splitlines(keepends=True)
    for count in range(len(lines)):
        (tmp_path / name).write_text("".join(lines[:count]))
        with pytest.raises(InputError):
            read_matrix(tmp_path / name)


@pytest.mark.parametrize("name", [*WRITERS, "g.csv"])
def test_corruption_gives_an_input_error_or_a_usable_matrix(tmp_path, name):
    rng = np.random.default_rng(0)
    original = WRITERS.get(name, pd.DataFrame.to_csv)(make_table(0).iloc[:3, :4].round(1))
    for _ in range(100):
        start = rng.integers(len(original))
        noise = "".join(rng.choice(list('\t\n,;"#!1 x\0'), rng.integers(3)))
        (tmp_path / name).write_text(original[:start] + noise + original[start + rng.integers(12) :])
        with contextlib.suppress(InputError):
            matrix = read_matrix(tmp_path / name)
            assert matrix.values.index.is_unique and matrix.values.index.equals(matrix.samples.index)


def test_arff_agrees_with_scipy_and_may_repeat_names(tmp_path):
    (path := tmp_path / "a.arff").write_text(write_arff(make_table(1)))
    expected = pd.DataFrame(arff.loadarff(path)[0]).iloc[:, :-1]
    path.write_text(path.read_text().replace("'g1'", "g0"))
    values = read_matrix(path).values
    np.testing.assert_array_equal(values, expected)
    assert list(values)[:3] == ["g0", "g0", "g2"]


@pytest.mark.parametrize("labels", ["0 0 1 0", "1\t1\t2\t1", "B B A B", "0 0\n1 0"])
def test_cls_labels_may_be_numbers_or_names(tmp_path, labels):
    (path := tmp_path / "a.cls").write_text(f"4 2 1\n# B A\n{labels}\n")
    assert read_cls(path) == ["B", "B", "A", "B"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("4 2 1\n# B A\n1 1 0 0\n", "tools disagree on whether 1 means B"),
        ("5 2 1\n# B A\n0 0 1 1\n", "declares 5 labels but holds 4"),
        ("#numeric\n#x\n1.5 2.5\n", "continuous"),
    ],
)
def test_ambiguous_cls_files_are_rejected(tmp_path, content, message):
    (path := tmp_path / "a.cls").write_text(content)
    with pytest.raises(InputError, match=message):
        read_cls(path)


def test_an_empty_series_matrix_points_to_the_supplementary_files(tmp_path):
    content = '!Series_supplementary_file\t"counts.csv.gz"\n' + write_series_matrix(make_table(0).iloc[:, :0])
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(InputError, match=r"empty.*supplementary files: counts\.csv\.gz"):
        read_matrix(tmp_path / "a.txt")


@pytest.mark.parametrize("sparse", [False, True])
def test_h5ad(tmp_path, sparse):
    anndata = pytest.importorskip("anndata")

    values = np.random.default_rng(0).poisson(1.0, (8, 2)).astype("float32")
    obs = pd.DataFrame({"ill": [True, False] * 4}, pd.Index(list("abcdefgh"), dtype=object))
    var = pd.DataFrame({"gene_symbols": pd.Categorical(["TP53", "MYC"])}, pd.Index(["p", "q"], dtype=object))
    anndata.AnnData(csr_matrix(values) if sparse else values, obs, var).write_h5ad(
        path := tmp_path / "a.h5ad"
    )
    if sparse:
        (tmp_path / "a.h5ad.gz").write_bytes(gzip.compress(path.read_bytes()))
    study = gs.read(f"{path}.gz" if sparse else path, label="ill")
    np.testing.assert_array_equal(study.raw, values)
    assert (study.y.tolist(), study.features["symbol"].tolist()) == ([1, 0] * 4, ["TP53", "MYC"])


@pytest.mark.parametrize(
    ("name", "options", "columns"),
    [
        ("all_aml_train.gct", {"skiprows": 2, "index_col": 0}, slice(1, None)),
        ("all_aml_test.res", {"skiprows": 3, "index_col": 1, "header": None}, slice(1, None, 2)),
        ("test_p100.gct", {"skiprows": 22, "index_col": 0, "header": None}, slice(11, None)),
        ("data_set_ALL_AML_train.csv", {"sep": ",", "index_col": 1}, slice(1, None, 2)),
        ("data_set_ALL_AML_independent.csv", {"sep": ",", "index_col": 1}, slice(1, None, 2)),
        ("GSE14520-GPL571_series_matrix.txt.gz", {"comment": "!", "index_col": 0}, slice(None)),
        ("GDS507.soft.gz", {"comment": "!", "skiprows": 103, "index_col": 0}, slice(1, None)),
    ],
)
def test_real_files_agree_with_pandas(formats, name, options, columns):
    expected = pd.read_csv(formats / name, **{"sep": "\t"} | options).iloc[:, columns].T
    values = read_matrix(formats / name).values
    np.testing.assert_allclose(values, expected, rtol=1e-12)
    assert list(values) == list(expected)


def test_real_labels_and_platforms(formats):
    golub = gs.read(formats / "data_set_ALL_AML_train.csv", formats / "actual.csv")
    assert sorted(map(int, golub.y.index[golub.y == 1])) == list(range(28, 39))
    assert gs.read(formats / "all_aml_test.res", formats / "all_aml_test.cls").y.sum() == 14
    kidney = gs.read(formats / "GDS507.soft.gz", label="disease state", annotation=formats / "GPL97.annot.gz")
    assert (kidney.classes, kidney.y.sum(), kidney.groups.nunique()) == (("normal", "RCC"), 9, 10)
    assert kidney.features.loc["200000_s_at", "symbol"] == "PRPF8"
    liver = gs.read(
        formats / "GSE14520-GPL571_series_matrix.txt.gz",
        label="tissue",
        positive="Liver Tumor Tissue",
        negative="Liver Non-Tumor Tissue",
        group="individual",
        group_pattern="(.+)[AB]",
    )
    assert (len(liver.y), liver.y.sum(), liver.groups.nunique()) == (41, 22, 22)
    assert liver.features.loc["1053_at", "symbol"] == "RFC2"
    with pytest.raises(InputError, match="GSE99709_Stat3RNA-Seq-counts"):
        read_matrix(formats / "GSE99709_series_matrix.txt.gz")


def test_a_backed_sparse_anndata(tmp_path, logs):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(logs)
    data.X = csr_matrix(data.X)
    data.write_h5ad(tmp_path / "expr.h5ad")
    backed = anndata.read_h5ad(tmp_path / "expr.h5ad", backed="r")
    np.testing.assert_array_equal(read_matrix(backed).values, logs)
    backed.file.close()
