"""Labels, patients, batches and genes in `read`."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import genesel as gs
from genesel import InputError

IDS = [f"s{n}" for n in range(12)]
STATUS = ["tumour", "normal"] * 6
VALUES = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (12, 4)), IDS, ["TP53", "MYC", "ZYX", "HPN"])
MANY = pd.DataFrame(np.random.default_rng(1).normal(8, 1, (12, 300)), IDS).add_prefix("g")


@pytest.fixture
def read(tmp_path):
    """Read a matrix with a sheet whose columns are given, and whose rows are in another order."""

    def run(columns=None, *, values=VALUES.T, ids=IDS, **options):
        values.to_csv(tmp_path / "expr.csv")
        sheet = pd.DataFrame({"sample": ids, **(columns or {"status": STATUS[: len(ids)]})})
        sheet[::-1].to_csv(tmp_path / "samples.csv", index=False)
        return gs.read(tmp_path / "expr.csv", tmp_path / "samples.csv", **options)

    return run


def has_note(study, words):
    return any(words in note for note in study.notes)


@pytest.mark.parametrize("values", [VALUES, VALUES.T], ids=["genes in columns", "genes in rows"])
def test_labels_are_joined_by_id_in_either_orientation(read, values):
    study = read(values=values)
    np.testing.assert_array_equal(study.raw, VALUES)
    assert study.y.to_dict() == dict(zip(IDS, [1, 0] * 6, strict=True))
    assert (study.name, study.classes) == ("expr.csv", ("normal", "tumour"))
    assert "features" not in vars(study)


def test_a_series_or_a_sheet_without_a_header_is_joined_by_id(tmp_path):
    VALUES.T.to_csv(tmp_path / "expr.csv")
    labels = pd.Series([1.0, 0.0] * 6, IDS)[::-1]
    labels.to_csv(tmp_path / "labels.txt", sep="\t", header=False)
    for given in (labels, tmp_path / "labels.txt"):
        assert gs.read(tmp_path / "expr.csv", given).y.tolist() == [1, 0] * 6


def test_unmatched_ids_are_named(read):
    with pytest.raises(InputError, match=r"lack 1 .*: s11\. Their own unmatched ids are t11"):
        read(ids=[*IDS[:11], "t11"])
    with pytest.raises(InputError, match="lack 12 of the matrix's 12 samples: s0, s1"):
        read(values=pd.concat([VALUES.T] * 4), ids=[f"t{n}" for n in range(12)])
    with pytest.raises(InputError, match="disagree on 'status' for the samples s0"):
        read({"status": [*STATUS, "normal"]}, ids=[*IDS, "s0"])
    assert has_note(read(values=VALUES[:10].T), "not in the matrix: s11, s10")


def test_ids_that_r_has_changed_still_match(read):
    study = read(values=VALUES.set_axis([f"X{n}.A" for n in range(12)]), ids=[f"{n}-a" for n in range(12)])
    assert study.y.tolist() == [1, 0] * 6
    assert has_note(study, "0-a as X0.A")


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("classes", [["None", "NA"], ["1", "0"], ["02", "01"]])
def test_the_files_own_label_row_or_column_is_kept_as_typed(tmp_path, transposed, classes):
    table = VALUES.assign(arm=classes * 6, is_ill=[1, 0] * 6)
    (table.T if transposed else table).to_csv(tmp_path / "expr.csv")
    study = gs.read(tmp_path / "expr.csv", label="ARM", positive=classes[0])
    assert study.classes == (classes[1], classes[0])
    assert study.y.tolist() == [1, 0] * 6
    assert list(study.X) == list(VALUES)
    assert has_note(study, "sample annotations: is_ill")


def test_spellings_of_a_class_are_one_class(read):
    study = read({"status": ["Tumor", "tumor ", "TUMOR", "Tumor", "\uff54umor", "Tumor"] + ["normal"] * 6})
    assert (study.classes, study.y.sum()) == (("normal", "Tumor"), 6)


@pytest.mark.parametrize(
    ("positive", "negative"),
    [("cancer", "normal"), ("AML", "ALL"), ("Liver Tumor", "Liver Non-Tumor"), ("dead", "alive"),
     ("case", "control"), ("RCC", "normal"), ("treated", "untreated"), ("1", "-1"), ("yes", "no"),
     ("ER+", "ER-"), ("AD", "CTL"), ("COVID", "HC"), ("Trp53-/-", "WT"), ("low grade tumor", "stroma")],
)  # fmt: skip
def test_the_disease_like_class_is_positive(read, positive, negative):
    study = read({"status": [negative, positive] * 6})
    assert study.classes == (negative, positive)
    assert has_note(study, f"{positive} in 'status' was taken as the positive class")


def test_three_classes(read):
    three = {"status": ["a", "b", "c"] * 4}
    assert (read(three).classes, read(three).y.tolist()) == (("a", "b", "c"), [0, 1, 2] * 4)
    assert read(three, positive="B").y.tolist() == [0, 1, 0] * 4
    pair = read(three, positive="b", negative="c")
    assert pair.y.tolist() == [1, 0] * 4
    np.testing.assert_array_equal(pair.raw, VALUES.loc[pair.y.index])
    assert has_note(pair, "left out, labelled a: s0, s3, s6, s9")


@pytest.mark.parametrize("missing", ["", "NA"])
def test_unlabelled_samples_are_named_and_join_no_class(read, missing):
    study = read({"status": [*STATUS[:11], missing]}, positive="tumour")
    assert list(study.y.index) == IDS[:11]
    assert has_note(study, ": s11")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"status": ["a"] * 12}, {}, r"Two different classes.*a \(12\)"),
        ({"status": ["a"] * 10 + ["b"] * 2}, {}, r"at least 3.*a \(10\), b \(2\)"),
        (
            {"status": STATUS, "sex": list("FFM") * 4},
            {},
            r"`label='status'`.*\n.*`label='sex'`: F \(8\), M \(4\)",
        ),
        (None, {"label": "state"}, "`label='state'` is not among.*status"),
        (None, {"positive": "tumor"}, r"Unknown value `positive='tumor'`.*tumour \(6\)"),
        (None, {"group_pattern": "("}, "not a regular expression"),
        (None, {"group_pattern": "s(1)"}, "matches nothing in s0, s2"),
        ({"status": STATUS, "run": ["1", "2"] * 6}, {"batch": "run"}, "completely confounded"),
    ],
)
def test_errors_name_the_argument(read, columns, options, message):
    with pytest.raises(InputError, match=message):
        read(columns, **options)


def test_without_a_label_option_the_candidates_are_listed(tmp_path):
    VALUES.assign(status=STATUS).to_csv(tmp_path / "expr.csv")
    with pytest.raises(InputError, match=r"`label='status'`: .*tumour \(6\)"):
        gs.read(tmp_path / "expr.csv")


def test_a_patient_column_is_used_by_default_and_other_annotations_are_kept(read):
    columns = {"status": STATUS, "Patient ID": [f"00{n // 2}" for n in range(12)], "run": list("112") * 4}
    study = read(columns, batch="run")
    assert study.groups.tolist() == columns["Patient ID"]
    assert study.batches.tolist() == columns["run"]
    assert list(study.samples) == ["Patient ID", "run"]


def test_a_patient_column_without_repeats_is_noted_and_a_pattern_extracts_it(read):
    columns = {"status": STATUS, "who": [f"03-21{n // 2}{'AB'[n % 2]}" for n in range(12)]}
    study = read(columns, group="who")
    assert has_note(study, "03-210A, 03-210B") and has_note(study, "group_pattern=")
    assert read(columns, group="who", group_pattern="(.+)[AB]").groups.tolist()[:3] == [
        "03-210",
        "03-210",
        "03-211",
    ]


def test_a_repeated_sample_is_found_and_kept_together(read):
    values = MANY.copy()
    values.loc["s4"] = values.loc["s2"]
    assert read(values=values).duplicates == [("s2", "s4")]


def test_repeated_versioned_and_aliased_names(read):
    names = ["TP53", "TP53", "ENSG00000141510.16", "ROR1"]
    features = read(values=VALUES.set_axis(names, axis=1).T).features
    assert list(features.index) == ["TP53", "TP53#2", "ENSG00000141510.16", "ROR1"]
    assert features["symbol"].tolist() == ["TP53", "TP53", "TP53", "ROR1"]


@pytest.mark.parametrize(
    ("values", "transform"),
    [(MANY, "none"), (2**MANY - 200, "intensities"), ((2**MANY).round(), "counts")],
)
def test_the_transform_suits_the_values_and_can_be_overridden(read, values, transform):
    assert read(values=values).recipe.transform == transform
    np.testing.assert_array_equal(read(values=values, transform="none").X, values)


@pytest.mark.parametrize(
    "content",
    [
        "Title;Gene Symbol;Probe\nx;MYC;p1\ny;TP53;p0\nz;---;p2\n",
        "p1\t4609\np0\t7157\n",
        "^PLATFORM = GPL1\n#ID = id\n!platform_table_begin\nID\tGene symbol\tGene ID\n"
        "p0\tTP53\t7157\np1\t\t4609\n!platform_table_end\n",
    ],
)
def test_genes_come_from_an_annotation(read, tmp_path, content):
    (path := tmp_path / "genes.txt").write_text(content)
    study = read(values=VALUES.set_axis(["p0", "p1", "p2", "p3"], axis=1), annotation=path)
    assert study.features["symbol"].tolist()[:3] == ["TP53", "MYC", ""]
    assert has_note(study, "genes.txt lacks")
    with pytest.raises(InputError, match="no column holds the matrix's feature ids"):
        read(values=VALUES.add_prefix("q"), annotation=path)


def test_an_unregistered_platform_is_rejected(read):
    with pytest.raises(InputError, match=r"GPL96.*GPL1\.annot\.gz"):
        read(annotation="GPL1")


def test_mygene_is_asked_only_on_request_and_only_about_unknown_names(read, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "genesel.knowledge.mygene.genes_of",
        lambda names, species: asked.extend(names) or pd.Series({"ILMN_1": "LYN"}),
    )
    values = VALUES.rename(columns={"MYC": "ILMN_1"})
    assert read(values=values).features.loc["ILMN_1", "symbol"] == "" and not asked
    features = read(values=values, mygene=True).features
    assert features.loc["ILMN_1", ["symbol", "matched_by"]].tolist() == ["LYN", "mygene"]
    assert asked == ["ILMN_1"]


@pytest.mark.parametrize("counter", ["No", "X", "", "Unnamed: 0"])
def test_numeric_sample_ids_are_not_joined_on_row_numbers(tmp_path, counter):
    VALUES.set_axis(range(1, 13)).T.to_csv(path := tmp_path / "expr.csv")
    sheet = pd.DataFrame({"sample": range(1, 13), "status": STATUS}).sort_values("status")
    sheet.set_axis(range(1, 13)).to_csv(labels := tmp_path / "samples.csv", index_label=counter)
    assert gs.read(path, labels, label="status").y.tolist() == [1, 0] * 6
    sheet.assign(sample=sheet["sample"] + 1).set_axis(range(1, 13)).to_csv(labels, index_label=counter)
    with pytest.raises(InputError, match="lack 1 of"):
        gs.read(path, labels, label="status")


def test_two_columns_with_the_sample_ids_need_a_sample_heading(tmp_path):
    VALUES.set_axis(range(12)).T.to_csv(path := tmp_path / "expr.csv")
    sheet = pd.DataFrame({"tube": range(12)[::-1], "sample": range(12), "status": STATUS})
    assert gs.read(path, sheet).y.tolist() == [1, 0] * 6
    with pytest.raises(InputError, match="'index' and 'tube' could both hold the sample ids"):
        gs.read(path, sheet.rename(columns={"sample": "chip"}))


@pytest.mark.parametrize("form", ["/data/run 1/{}.bam", "{}_Aligned.sortedByCoord.out.bam", "{}.CEL.gz"])
def test_file_names_match_their_samples(read, form):
    assert read(values=VALUES.rename(index=form.format).T).y.tolist() == [1, 0] * 6


def test_paths_that_r_has_changed_still_match(read):
    study = read(values=VALUES.rename(index="bam.{}.bam".format), ids=[f"bam/{name}.bam" for name in IDS])
    assert study.y.tolist() == [1, 0] * 6


def test_rs_sheet_of_one_column_keeps_its_heading(tmp_path):
    VALUES.T.to_csv(path := tmp_path / "expr.csv")
    sheet = pd.DataFrame({"status": STATUS}, IDS)
    sheet.to_csv(labels := tmp_path / "samples.txt", sep=" ", index_label=False, quoting=2)
    assert gs.read(path, labels, label="status").y.tolist() == [1, 0] * 6


def test_signs_are_classes_and_whole_numbers_have_one_spelling(read):
    study = read({"er": ["+", "-", "NA"] * 4}, positive="+")
    assert (study.classes, study.y.tolist()) == (("-", "+"), [1, 0] * 4)
    assert read({"status": ["1", "0", "1.0", "0.0"] * 3}, positive="1").y.tolist() == [1, 0] * 6


def test_a_copy_of_the_class_with_a_missing_value_is_not_a_gene(read):
    study = read(values=VALUES.assign(is_ill=[np.nan, 0] + [1, 0] * 5, XIST=[1] + [0] * 11))
    assert list(study.X) == [*VALUES, "XIST"]


@pytest.mark.parametrize("transposed", [False, True])
def test_merged_cells_count_for_all_that_they_cover(tmp_path, transposed):
    rows = [("tumour" if n < 6 else "normal", f"P{n // 2}", IDS[n]) for n in range(12)]
    table = VALUES.set_axis(pd.MultiIndex.from_tuples(rows, names=["status", "patient", "sample"]))
    (table.T if transposed else table).to_excel(path := tmp_path / "expr.xlsx", startrow=3, startcol=2)
    book = openpyxl.load_workbook(path)
    book.active["C2"] = "A title"
    book.active.merge_cells(start_row=2, end_row=2, start_column=3, end_column=20)
    book.save(path)
    study = gs.read(path, label="status")
    np.testing.assert_allclose(study.raw.loc[IDS], VALUES)
    assert study.y.tolist() == [1] * 6 + [0] * 6
    assert study.groups.tolist() == [patient for _, patient, _ in rows]


@pytest.mark.parametrize(
    "heading",
    [
        "patient id:ch1",
        "Characteristics[individual]",
        "Patient #",
        "patient_barcode",
        "USUBJID",
        "case_id",
    ],
)
def test_patients_are_found_under_the_usual_headings_in_a_sheet_or_among_the_values(read, heading):
    numbers = [12345670 + n // 4 for n in range(12)]
    in_sheet = read(
        {"status": STATUS, "subject": IDS, "donor": ["yes", "no"] * 6, heading: numbers}, label="status"
    )
    among_values = read(values=VALUES.assign(**{heading: numbers}))
    assert in_sheet.groups.tolist() == among_values.groups.tolist() == list(map(str, numbers))
    assert list(among_values.X) == list(VALUES)


@pytest.mark.parametrize(
    "other",
    [{"pair": [1, 2, 3] * 4}, {"donor": ["living", "deceased"] * 6}, {"mouse": ["C57BL/6", "BALB/c"] * 6}],
)
def test_a_coarser_column_does_not_displace_the_patient(read, other):
    patients = [f"P{n // 2}" for n in range(12)]
    assert read({"status": STATUS, **other, "patient": patients}, label="status").groups.tolist() == patients
    assert (read({"status": STATUS, **other}, label="status").groups is None) == ("pair" not in other)


def test_group_headings_above_a_sheets_header_are_skipped(tmp_path):
    VALUES.T.to_csv(path := tmp_path / "expr.csv")
    sheet = pd.DataFrame({"sample": IDS, "status": STATUS, "patient": np.arange(12) // 2})
    (labels := tmp_path / "samples.csv").write_text("Sample,Clinical,Clinical\n" + sheet.to_csv(index=False))
    assert gs.read(path, labels, label="status").groups.nunique() == 6


def test_a_patient_written_only_in_the_first_of_its_rows_is_rejected(read):
    columns = {"status": STATUS, "patient": ["" if n % 3 else f"P{n}" for n in range(12)]}
    with pytest.raises(InputError, match=r"patient above it.*group='none'"):
        read(columns)
    assert read(columns, group="sample").groups is None
    assert read(columns | {"patient": ["" if n % 2 else f"P{n}" for n in range(12)]}).groups is None
