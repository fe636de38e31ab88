"""Gene sets: the level, the power against limma's camera, the design, and the files."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated_designs import simulate_gene_sets

import genesel as gs
from genesel.biology.enrichment import enrich
from genesel.simulation import simulate_outcome

KINDS = ["binary", "multiclass", "survival", "continuous"]
MYELOID = ["MPO", "ELANE", "CST3", "CFD", "PRTN3"]


def make_study(X, y, **options):
    return gs.Study(X, y, **{"groups": "none", "batches": "none"} | options)


@pytest.fixture(scope="module")
def leukemia():
    return gs.load("leukemia38")


def test_without_associated_genes_the_statistic_is_the_t_test_of_a_score_for_each_sample():
    rng, y = np.random.default_rng(3), np.arange(40) % 2
    X = pd.DataFrame(rng.uniform(size=(40, 300))).rename(columns="g{}".format)
    X -= 0.3 * X.groupby(y).transform("mean")  # no gene's effect varies more than by chance
    result = gs.rank_gene_sets(make_study(X, y), {"first": X.columns[:20]}).iloc[0]
    standardized = stats.zscore(X)
    scores = standardized[:, :20].mean(axis=1) - standardized[:, 20:].mean(axis=1)
    expected = stats.ttest_ind(scores[y == 1], scores[y == 0])
    assert (result["statistic"], result["p_value"]) == pytest.approx(
        (expected.statistic, expected.pvalue), 1e-4
    )


@pytest.mark.parametrize("kind", KINDS)
def test_correlated_null_sets_are_rarely_discovered(kind):
    def has_discovery(seed):
        X, _, sets = simulate_gene_sets(seed, 0, sample_count=40, gene_count=600)
        rng = np.random.default_rng(seed + 1000)
        return (
            gs.rank_gene_sets(make_study(X, simulate_outcome(kind, rng.normal(size=40), rng)), sets).fdr
            < 0.05
        ).any()

    assert sum(map(has_discovery, range(60))) <= stats.binom.ppf(0.95, 60, 0.05)


@pytest.mark.slow
def test_a_real_matrix_with_permuted_outcomes_rarely_has_a_discovery(leukemia):
    rng = np.random.default_rng(0)
    studies = (leukemia.replace(outcome=leukemia.outcome.take(rng.permutation(38))) for _ in range(60))
    assert sum((gs.rank_gene_sets(study).fdr < 0.05).any() for study in studies) <= 3


def test_the_power_is_at_least_that_of_camera():
    def count_found(run):
        X, y, sets = simulate_gene_sets(run.seed, run.shift, sample_count=run.sample_count)
        return sum(gs.rank_gene_sets(make_study(X, y), sets).filter(like="shifted", axis=0).fdr < 0.05)

    camera = pd.read_csv(Path(__file__).with_name("reference") / "camera.tsv", sep="\t")
    totals = (
        camera.assign(own=[*map(count_found, camera.itertuples())]).groupby(["sample_count", "shift"]).sum()
    )
    assert totals["own"].sum() >= totals["found"].sum() > 0
    assert (totals["own"] >= 0.97 * totals["found"]).all()


def test_a_set_must_stand_out_from_other_associated_genes():
    X, y, sets = simulate_gene_sets(0, 0)
    X += np.outer(y, np.random.default_rng(1).normal(0, 1, X.shape[1]))
    assert np.mean(gs.rank_gene_sets(make_study(X, y), sets)["p_value"] < 0.05) < 0.09


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("sign", "direction"), [(1, "up"), (-1, "down")])
def test_the_direction_and_the_leading_genes_are_the_planted_ones(kind, sign, direction):
    rng, (X, _, _) = np.random.default_rng(7), simulate_gene_sets(0, 0, sample_count=120)
    latent, members = rng.normal(size=120), X.columns[-20:]
    X[members] += sign * np.outer(latent, np.where(np.arange(20) < 2, 3, 0.4))
    study = make_study(X, simulate_outcome(kind, latent, rng))
    best = gs.rank_gene_sets(study, {"planted": members, "other": X.columns[-60:-40]}).iloc[0]
    is_lowest_class = best.get("class") == study.classes[0] if kind == "multiclass" else False
    assert (best.name, best["size"], best["fdr"] < 0.001) == ("planted", 20, True)
    assert (best["direction"] == direction) != is_lowest_class
    assert set(best["leading_genes"].split(", ")[:2]) == set(members[:2])


@pytest.mark.parametrize("argument", ["batches", "covariates", "groups"])
def test_the_design_removes_a_set_that_it_explains(argument):
    rng, (X, _, _) = np.random.default_rng(0), simulate_gene_sets(0, 0)
    y = np.arange(60) // 30
    labels = np.arange(60) // 10 if argument == "groups" else y ^ (np.arange(60) % 30 < 5)
    X.iloc[:, -20:] += (np.array([0, 3, -1, 1, 4, 0.5]) if argument == "groups" else np.array([0, 2]))[
        labels, None
    ]
    sets = {"explained": X.columns[-20:]}
    adjusted = make_study(
        X + rng.normal(0, 0.01, X.shape), y, **{argument: pd.Series(labels, X.index, name="v")}
    )
    assert gs.rank_gene_sets(make_study(X, y), sets)["p_value"].item() < 0.02
    assert gs.rank_gene_sets(adjusted, sets)["p_value"].item() > 0.05


def test_overlapping_sets_of_one_direction_are_collapsed():
    X, y, _ = simulate_gene_sets(0, 0)
    genes = X.columns[-100:]
    X[genes[:40]] += 2 * y[:, None]
    sets = {"best": genes[:20], "half": [*genes[:10], *genes[50:60]], "less": [*genes[11:20], *genes[60:71]]}
    table = gs.rank_gene_sets(make_study(X, y), sets)
    assert table["redundant_with"].to_dict() == {"best": "", "half": "best", "less": ""}


@pytest.mark.parametrize("name", ["sets.gmt", "sets.gmt.gz", "excel.txt"])
def test_a_gmt_file_gives_the_result_of_its_dict(name, leukemia, tmp_path):
    # An alias, an Entrez id, lower case, a repeat and an unknown name.
    text = "top 10% größe\tna\tMPO\tELA2\t1471\tcfd\tPRTN3\tMPO\tNOSUCHGENE\t\t\n\nsmall\t\tTP53\n"
    content = text.replace("\n", "\r\n").encode("utf-16") if name == "excel.txt" else text.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    expected = gs.rank_gene_sets(leukemia, {"top 10% größe": MYELOID})
    pd.testing.assert_frame_equal(gs.rank_gene_sets(leukemia, tmp_path / name), expected)


def test_bad_sets_get_a_message_that_names_the_cause(leukemia, tmp_path):
    (tmp_path / "list.gmt").write_text("a,b,MPO,ELANE\n")
    for sets, message in [
        (tmp_path / "list.gmt", "separated by tabs"),
        ("kegg", "hallmark, reactome"),
        (MYELOID, "dict of lists"),
        ({"a": "MPO"}, "dict of lists"),
        ({"a": None}, "dict of lists"),
        ({}, "No set"),
        ({"a": ["x1", "x2", "x3", "x4", "x5"]}, "No set of the given sets has 5"),
    ]:
        with pytest.raises(gs.InputError, match=message):
            gs.rank_gene_sets(leukemia, sets)
    with pytest.raises(gs.InputError, match="rank_gene_sets"):
        enrich(MYELOID, annotations=tmp_path / "list.gmt")


@pytest.mark.real_data
def test_the_oestrogen_response_leads_the_sets_that_are_up_in_er_positive_tumours():
    best = gs.rank_gene_sets(gs.load("scanb-er"), "hallmark").query("direction == 'up'").iloc[0]
    assert (best.name, best["fdr"] < 1e-6) == ("HALLMARK_ESTROGEN_RESPONSE_EARLY", True)


def test_empty_cells_and_stray_quotes_change_no_set(leukemia, tmp_path):
    sets = {"a": MYELOID, "b": ["TCF3", "CCND3", "TOP2B"]}
    expected = gs.rank_gene_sets(leukemia, sets, min_size=2)
    padded = {"a": [*MYELOID, np.nan, None], "b": ["TCF3", 896.0, "TOP2B"]}
    (tmp_path / "s.gmt").write_text("".join(f'{k}\t"5 prime\t{"\t".join(v)}\n' for k, v in sets.items()))
    for other in (padded, tmp_path / "s.gmt"):
        pd.testing.assert_frame_equal(gs.rank_gene_sets(leukemia, other, min_size=2), expected)
