"""A user's gene lists steer or fix the selection."""

import numpy as np
import pytest

import genesel as gs
from genesel.pipeline.fitting import Pipeline
from genesel.ranking import GeneConstraints, select_genes
from genesel.validation.signatures import compare_with_random_signatures, draw_matched_signatures

NAMES = ["TP53", "TP53", "MYC", "EGFR", "KRAS"]


@pytest.fixture
def study(planted):
    X, y = planted(shift=3)
    X["g00001"] += 5
    return gs.Study(X.set_axis([*NAMES, *X.columns[5:]], axis=1), y)


def select(study, count=3, **lists):
    return select_genes(study, "t-test", count, as_panel=True, **lists)


def test_included_genes_come_first_and_excluded_ones_never(study):
    table = select(study, 4, include=["g00100"], exclude=["p53"]).table()
    assert table.index[0] == "g00100"
    assert set(table.index[1:]) == {"MYC", "EGFR", "KRAS"}


def test_candidates_limit_the_selection_and_absent_names_are_listed(study, tmp_path):
    (tmp_path / "genes.txt").write_text("myc\ng00050\nBRCA1\n")
    selection = select(study, 5, candidates=tmp_path / "genes.txt")
    assert selection.table().index.tolist() == ["MYC", "g00050"]
    assert any("BRCA1" in note for note in selection.notes)


def test_a_signature_takes_each_genes_most_expressed_feature(study):
    assert GeneConstraints(
        study, genes=["EGFR", "7157", "TP53", "KRAS"], exclude="KRAS"
    ).signature.tolist() == [3, 1]


def test_lists_act_after_normalising_the_whole_matrix():
    counts, y = np.random.default_rng(0).poisson(200, (20, 3000)), np.arange(20) % 2
    counts[:, :3] *= 1 + 3 * y[:, None]
    study = gs.Study(counts, y, recipe=gs.Recipe.suited_to(counts))
    differences = select(study, candidates=["x0000", "x0001", "x0002"]).table()["difference"]
    assert differences.tolist() == pytest.approx([np.log(4)] * 3, abs=0.1)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"genes": ["BRCA1"]}, "BRCA1.*no feature to select"),
        ({"genes": ["MYC"], "candidates": ["MYC"]}, "cannot be combined"),
        ({"include": ["MYC"], "exclude": ["myc"]}, "Both.*MYC"),
        ({"include": ["MYC", "EGFR"], "n_genes": 1}, "2 genes, more than"),
    ],
)
def test_contradictory_lists_are_refused(study, lists, message):
    with pytest.raises(gs.InputError, match=message):
        gs.analyze(study, **lists)


def test_random_signatures_match_the_expression_level_and_repeat_no_gene():
    levels, signature = np.random.default_rng(0).normal(size=2000), np.arange(10)
    draws = draw_matched_signatures(levels, signature, np.arange(2000), 200, np.random.default_rng(1))
    percentiles = levels.argsort().argsort() / 2000
    assert np.abs(percentiles[draws] - percentiles[signature]).max() <= 0.05
    assert {len(set(row)) for row in draws} == {10}


@pytest.mark.slow
@pytest.mark.parametrize("differing_share", [0.0, 0.8])
def test_random_signature_test_keeps_its_level_and_has_power(differing_share):
    def is_rejected(seed, shift):
        rng, y = np.random.default_rng(seed), np.arange(40) % 2
        effects = rng.normal(0, 0.6, 300) * (rng.random(300) < differing_share)
        signature = rng.choice(300, 5, replace=False)
        effects[signature] += shift
        pipeline = Pipeline.build(
            gs.Study(rng.normal(rng.normal(8, 2, 300), size=(40, 300)) + np.outer(y, effects), y), "random", 5
        )
        return compare_with_random_signatures(pipeline, signature, 3, 39, seed, 1).p_value <= 0.05

    assert np.mean([is_rejected(seed, 0) for seed in range(200)]) <= 0.07
    assert np.mean([is_rejected(seed, 2) for seed in range(20)]) >= 0.8
