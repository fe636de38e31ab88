"""Tables as users save them."""

import csv
import gzip
import io
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import read_cells

import genesel as gs
from genesel import InputError
from genesel.readers import read_matrix, source

GENES = ["TP53", "MYC", "ZYX", "CST3", "HPN"]
CLEAN = pd.DataFrame(
    [[1234.5, -2.25, 0.125, np.nan, 7.0], [8.5, 1e-5, 3.0, 4.75, 56789.01], [1.5, 2.5, 3.5, 4.5, 5.5]],
    ["s1", "s2", "s3"],
    GENES,
)


@pytest.fixture
def write_file(tmp_path):
    def save(content, name="expr.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_matrix_equal(matrix, expected):
    assert list(matrix.values.index) == list(expected.index)
    assert list(matrix.values.columns) == list(expected.columns)
    np.testing.assert_array_equal(matrix.values.to_numpy(), expected.to_numpy(float))


FORMS = {
    "plain": lambda t: t.to_csv(),
    "tabs": lambda t: t.to_csv(sep="\t"),
    "semicolons and decimal commas": lambda t: t.to_csv(sep=";", decimal=","),
    "tabs and decimal commas": lambda t: t.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": lambda t: t.to_csv(decimal=","),
    "thousands": lambda t: t.to_csv(float_format="{:,}".format),
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.to_csv(lineterminator="\r\n"),
    "old Mac": lambda t: t.to_csv(lineterminator="\r"),
    "titles": lambda t: "sep=,\nMy study, final\n\n# by a tool; v1\n" + t.to_csv(),
    "empty rows": lambda t: t.to_csv().replace("\n", "\n\n,,\n"),
    "trailing separators": lambda t: t.to_csv().replace("\n", ",,\n"),
    "padding": lambda t: t.to_csv().replace(",", " , "),
    "footer": lambda t: t.to_csv() + "Source: our laboratory",
    "all quoted": lambda t: t.to_csv(quoting=csv.QUOTE_ALL),
    "R's short header": lambda t: t.to_csv(sep="\t", index_label=False, na_rep="NA"),
    "R's spaces": lambda t: t.to_csv(sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "row numbers": lambda t: t.rename_axis("id").reset_index().to_csv(),
    "minus signs": lambda t: t.to_csv().replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("table", [CLEAN, CLEAN.T], ids=["genes in columns", "genes in rows"])
def test_every_form_gives_the_clean_table(write_file, form, table):
    assert_matrix_equal(read_matrix(write_file(FORMS[form](table))), CLEAN)


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_round_trip_across_blocks(write_file, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(source, "BLOCK_SIZE", int(rng.choice([300, 5000])))
    samples, genes = rng.integers(3, 12), rng.integers(15, 200)
    values = rng.normal(size=(samples, genes)) * 10.0 ** rng.integers(-8, 8, genes)
    values[1:, 1:][rng.random((samples - 1, genes - 1)) < rng.choice([0, 0.01, 0.3])] = np.nan
    alphabet = list("ab1,;\t\"' é=") if seed % 2 else list("ab")
    names = [f"g{''.join(rng.choice(alphabet, rng.integers(4)))}{n:04}" for n in range(genes)]
    table = pd.DataFrame(values, [f"s{n}" for n in range(samples)], names)
    written = table if seed % 3 else table.T.assign(note=[f'a, "b"\n{n}' for n in range(genes)])
    options = {
        "sep": "\t,;"[rng.integers(3)],
        "decimal": ".,"[rng.integers(2)],
        "quoting": int(rng.integers(2)),
    }
    content = written.to_csv(na_rep=["", "NA", "null"][rng.integers(3)], **options)
    assert_matrix_equal(read_matrix(write_file(content)), table)


@pytest.mark.parametrize("seed", range(20))
def test_small_tables_agree_with_the_csv_module(write_file, seed):
    rng = np.random.default_rng(seed)
    rows = [["id", "a", "b"]] + [
        ["x" + "".join(rng.choice(list('1,; "'), 3)) + "y" for _ in range(3)] for _ in range(9)
    ]
    content = io.StringIO()
    csv.writer(content, delimiter=",;\t"[seed % 3]).writerows(rows)
    assert read_cells(write_file(content.getvalue()), header=False).to_numpy().tolist() == rows


def test_ids_are_kept_as_typed(write_file):
    matrix = read_matrix(write_file("id,001,002\n2310009E13,1,2\nNA,3,4\n007,5,6\n=1+1,7,8\n<b>x</b>,9,10\n"))
    assert list(matrix.values.index) == ["001", "002"]
    assert list(matrix.values.columns) == ["2310009E13", "NA", "007", "=1+1", "<b>x</b>"]


def test_a_first_column_of_numbers_is_ids_or_values(write_file):
    assert list(read_matrix(write_file("Entrez,a,b\n7157,1,2\n4609,3,4\n1,5,6\n")).values) == [
        "7157",
        "4609",
        "1",
    ]
    expected = pd.DataFrame([[7157, 1, 2], [4609, 3, 4]], ["1", "2"], GENES[:3])
    assert_matrix_equal(read_matrix(write_file("TP53,MYC,ZYX\n7157,1,2\n4609,3,4\n")), expected)


@pytest.mark.parametrize("gene", ["BID", "CCNO", "gene1"])
def test_a_gene_is_not_taken_for_a_heading_of_ids(write_file, gene):
    assert read_matrix(write_file(f"{gene},MYC\n1,20\n")).values.loc["1"].to_dict() == {gene: 1, "MYC": 20}


def test_descriptions_calls_and_totals_are_not_samples(write_file):
    rows = "".join(f'"a gene, no. {n}",{n}_at,{gene},{n}00,{n},P,-{n},A\n' for n, gene in enumerate(GENES, 1))
    header = "Gene Description,Probe ID,Symbol,Length,s1,call,s2,call\n"
    matrix = read_matrix(write_file(header + rows + ",Total,,,15,,-15,\n"))
    expected = pd.DataFrame([range(1, 6), range(-1, -6, -1)], ["s1", "s2"], [f"{n}_at" for n in range(1, 6)])
    assert_matrix_equal(matrix, expected)
    assert "Length, call" in matrix.notes[0]
    assert matrix.features()["symbol"].tolist() == GENES


def test_clinical_numbers_are_not_genes(write_file):
    matrix = read_matrix(
        write_file(CLEAN.assign(age=[50, 61, 72], OS_months=[1.5, 2, 3], batch=[1, 2, 1]).to_csv())
    )
    assert_matrix_equal(matrix, CLEAN)
    assert matrix.samples.loc["s1"].to_dict() == {"batch": "1", "age": "50", "OS_months": "1.5"}


def test_dates_in_place_of_symbols_are_named_and_never_guessed(write_file):
    matrix = read_matrix(write_file("gene,a,b\n2-Sep,1,2\n2-Mar,3,4\nTP53,5,6\nMARCH1,7,8\n"))
    assert "2-Sep, 2-Mar." in matrix.notes[0]
    assert matrix.features()["symbol"].tolist()[:3] == ["", "", "TP53"]


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (3, 2), (3, 3)])
@pytest.mark.parametrize("transposed", [False, True])
def test_known_features_determine_the_orientation_of_any_shape(write_file, shape, transposed):
    table = CLEAN.iloc[: shape[0], : shape[1]]
    path = write_file(
        (table.T if transposed else table).to_csv(index_label=False if transposed else "x", na_rep="NA")
    )
    assert_matrix_equal(read_matrix(path, known_features=GENES), table.dropna(axis=1, how="all"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("gene,a,b\n", "no rows"),
        ("gene\nTP53\nMYC\n", "one column"),
        ("TP53,1.5,2.5\nMYC,2.5,3.5\n", "holds values"),
        ("gene,a,b\nTP53,1,2\nMYC,3,4\nZYX,5\n", "'ZYX' has 2 cells"),
        ("gene,a,b\nTP53,1,2\nMYC,3,4\nHPN,1,2\nZYX,5,6,7\n", "'ZYX' has 4 cells"),
        ("gene,a,b\nTP53,1,2\nMYC,3,4\nZYX,<5,6\n", "'<5' in row 'ZYX', column 'a'"),
        ("gene,a,b\nTP53,1,2\nMYC,3,4\nZYX,-Inf,6\n", "infinite.*ZYX"),
        ("gene,a,a\nTP53,1,2\nMYC,3,4\nZYX,5,6\n", "Repeated: a"),
        ("gene\ta\tb\nTP53\t1,234\t20\nMYC\t3\t4\n", "1,234 may have a decimal mark or a thousands"),
        ("gene;a;b\nTP53;1.234;20\nMYC;3;4\n", "1.234 may have a decimal mark or a thousands"),
        ('gene,note,a\nTP53,"five,1\nMYC,inch",2\nZYX,x,3\nHPN,x,4\nLYN,x,4\n', "quote that is never closed"),
        (b"\x89PNG\0\0\0\n", "not a text file"),
        ("gene\ta\tb\nTP53\t950\t1.068\nMYC\t2.310\t14\nZYX\t12.500\t7\n", "1.068 may have a decimal mark"),
    ],
)
def test_errors_name_the_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_matrix(write_file(content))


def test_a_word_in_a_wide_tables_first_row_does_not_hide_a_gene(write_file, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_SIZE", 1000)
    table = pd.DataFrame(np.random.default_rng(0).random((12, 2000)), dtype=object).add_prefix("g")
    table.iloc[:3, 7] = "failed"
    with pytest.raises(InputError, match=r"'failed'.*'g7'"):
        read_matrix(write_file(table.to_csv()))


def test_gzip_complete_and_truncated(write_file):
    packed = gzip.compress(CLEAN.to_csv().encode())
    assert_matrix_equal(read_matrix(write_file(packed, "expr.csv.gz")), CLEAN)
    with pytest.raises(InputError, match="truncated"):
        read_matrix(write_file(packed[:-12], "expr.csv.gz"))


def test_too_many_values_are_rejected_before_the_end_is_parsed(write_file, monkeypatch):
    monkeypatch.setattr(source, "MAX_VALUES", 200_000)
    path = write_file("gene,a,b,c\n" + "TP53,1,2,3\n" * 130_000 + "ZYX,broken\n")
    with pytest.raises(InputError, match="limit of 200,000 values"):
        read_matrix(path)


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("values")
    for row in [
        ["A title"],
        [],
        ["gene", 1, "002"],
        ["TP53", 1e-12, 2],
        [date(2021, 9, 2), 0.1, None],
        [7157, 3, 4],
    ]:
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    expected = pd.DataFrame([[1e-12, 0.1, 3], [2, np.nan, 4]], ["1", "002"], ["TP53", "2021-09-02", "7157"])
    assert_matrix_equal(matrix := read_matrix(path), expected)
    assert "like dates" in matrix.notes[0]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="values, values Copy"):
        read_matrix(path)
    assert_matrix_equal(read_matrix(f"{path}#values"), expected)


@pytest.mark.parametrize("heading", ["gene", "Row.names", "X", "hgnc_symbol", "miRNA"])
@pytest.mark.parametrize("numbers", [[1, 2, 3, 4, 5], [2, 9, 4, 7, 1], [310, 7157, 18, 4609, 12000]])
def test_row_numbers_after_a_filter_or_sort_are_not_ids(write_file, heading, numbers):
    assert_matrix_equal(
        read_matrix(write_file(CLEAN.T.rename_axis(heading).reset_index().set_axis(numbers).to_csv())), CLEAN
    )


def test_large_untitled_numbers_stay_the_ids(write_file):
    matrix = read_matrix(write_file(",seq,a,b\n7892501,ACG,1,2\n7892502,TTA,3,4\n7892503,GGC,5,6\n"))
    assert list(matrix.values) == ["7892501", "7892502", "7892503"]


def test_a_donor_that_repeats_once_is_not_a_sample_id(write_file):
    table = pd.DataFrame(np.ones((30, 40))).add_prefix("g").assign(donor=[f"D{n % 29}" for n in range(30)])
    assert read_matrix(write_file(table.to_csv())).samples["donor"].tolist() == table["donor"].tolist()


def test_a_footer_does_not_turn_row_numbers_into_ids(write_file):
    content = CLEAN.T.rename_axis("gene").reset_index().to_csv() + "Source: our laboratory\n"
    assert_matrix_equal(read_matrix(write_file(content)), CLEAN)


def test_untitled_entrez_ids_stay_beside_incomplete_symbols(write_file):
    matrix = read_matrix(write_file(",symbol,a,b\n7157,TP53,1,2\n4609,NA,3,4\n7791,ZYX,5,6\n"))
    assert matrix.features()["symbol"].tolist() == ["TP53", "MYC", "ZYX"]


def test_counts_without_a_header_are_an_error(save, counts):
    with pytest.raises(InputError, match="Add a header"):
        read_matrix(save(counts.T, header=False))


def test_a_filtered_value_is_missing_and_gene_statistics_are_not_samples(save, logs):
    table = logs.T.astype(object).assign(**dict.fromkeys(["start_position", "Fold Change", "q-value"], 2))
    table.iloc[3, 2], logs.iloc[2, 3] = "Filtered", np.nan
    np.testing.assert_array_equal(read_matrix(save(table)).values, logs)


@pytest.mark.parametrize("form", ["{}_ENSG99{:09}", "gene-{}", "{}__chr{}", "{}-Hs{:08}_m1", "{}..9990{}."])
def test_symbols_inside_longer_names_resolve(save, logs, sheet, form):
    table = logs.set_axis([form.format(name, n) for n, name in enumerate(logs)], axis=1)
    assert gs.read(save(table.T), sheet).features["symbol"].tolist() == list(logs)
