"""Subjects and batches that Study infers."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import simulated_designs as designs
from simulated_designs import add_block_effect, make_tables, make_values

import genesel as gs
from genesel.design.factors import measure_agreement

Y = np.arange(2).repeat(30)


def make_study(tables, outcome=None, **options):
    values, sheet = tables
    outcome = sheet["status"] if outcome is None else outcome
    recipe = gs.Recipe.suited_to(values)
    return gs.Study(values, outcome, samples=sheet.drop(columns="status"), recipe=recipe, **options)


def make_block_study(blocks, heading, names, sd=0.7, y=Y, **options):
    rng = np.random.default_rng(0)
    values = add_block_effect(rng, make_values(rng, y), blocks, sd)
    return make_study(make_tables(values, y, **{heading: np.array(names)[blocks]}), **options)


def encode(labels):
    return pd.factorize(labels)[0].tolist()


@pytest.mark.parametrize("feature_count", [1, 3, 20])
def test_agreement_is_the_z_score_over_all_permutations(feature_count):
    vectors, blocks = (
        np.random.default_rng(0).exponential(size=(7, feature_count)),
        np.array([0, 0, 0, 1, 1, 2, 3]),
    )
    centered, is_pair = vectors - vectors.mean(axis=0), (blocks[:, None] == blocks) & ~np.eye(7, dtype=bool)
    products = centered @ centered.T
    sums = [products[np.ix_(order, order)][is_pair].sum() for order in permutations(range(7))]
    assert measure_agreement(vectors, blocks) == pytest.approx((sums[0] - np.mean(sums)) / np.std(sums))


@pytest.mark.parametrize(
    ("simulate", "subject_count"),
    [
        (designs.simulate_subject_column, 20),
        (designs.simulate_irregular_subject_column, 21),
        (designs.simulate_subject_in_id, 20),
        (designs.simulate_single_cells, 8),
        (designs.simulate_four_donors, 4),
        (designs.simulate_pairs, 20),
        (designs.simulate_cell_lines, 4),
    ],
)
def test_subjects_are_found_in_any_row_order(simulate, subject_count):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        values, sheet = simulate(rng, seed % 2)
        study, order = make_study((values, sheet)), rng.permutation(len(sheet))
        assert (study.groups.nunique(), study.batches, study.duplicates) == (subject_count, None, [])
        assert make_study((values.iloc[order], sheet.iloc[order])).groups.to_dict() == study.groups.to_dict()


@pytest.mark.parametrize("kind", ["multiclass", "survival", "continuous"])
def test_subjects_and_batches_are_found_for_every_outcome(kind):
    rng, subjects, batches = np.random.default_rng(0), np.arange(60) // 3, np.arange(60) // 30
    values = add_block_effect(rng, add_block_effect(rng, make_values(rng, Y), subjects, 0.7), batches, 1)
    times = rng.exponential(10, 20)[subjects]
    outcome = {
        "multiclass": subjects % 3,
        "survival": gs.Survival(times, subjects % 4 > 0),
        "continuous": gs.Continuous(times + rng.normal(size=60)),
    }[kind]
    study = make_study(make_tables(values, Y, hen=subjects, oven=np.array(["x7", "x9"])[batches]), outcome)
    assert (encode(study.groups), encode(study.batches)) == (subjects.tolist(), batches.tolist())


def test_the_coarsest_related_part_of_the_ids_is_the_subject():
    rng, indices = np.random.default_rng(0), np.arange(80)
    y = indices // 4 % 2
    values = add_block_effect(
        rng, add_block_effect(rng, make_values(rng, y), indices // 4, 0.8), indices // 2, 2
    )
    ids = [f"m{i // 4}_b{i // 2 % 2}_{i % 2}" for i in indices]
    assert encode(make_study(make_tables(values, y, ids)).groups) == (indices // 4).tolist()


@pytest.mark.parametrize(
    ("heading", "values", "expected_count"),
    [
        ("Patient ID", [f"00{i // 2}" for i in range(12)], 6),
        ("Characteristics[individual]", [7 + i // 4 for i in range(12)], 3),
        ("USUBJID", ["a1", "A1 ", "NA", None] + [f"b{i // 2}" for i in range(8)], 7),
        ("individual", [f"03-21{i // 2}{'AB'[i % 2]}" for i in range(12)], 6),
        ("barcode", [f"TCGA-A1-A0S{i // 2}-{i % 2}1A" for i in range(12)], 6),
        ("donor", ["living", "living", "deceased"] * 4, None),
        ("patient", [0, 0, 1] * 4, None),
    ],
)
def test_subject_headings_and_tcga_barcodes_need_no_similarity(heading, values, expected_count):
    y = np.arange(12) % 2
    study = make_study(make_tables(make_values(np.random.default_rng(0), y), y, **{heading: values}))
    assert (None if study.groups is None else study.groups.nunique()) == expected_count


@pytest.mark.parametrize("heading", ["strain", "tumor_id", "hospital_number"])
def test_many_small_blocks_outweigh_the_heading(heading):
    study = make_block_study(np.arange(60) // 3, heading, np.arange(20) * 7 % 20)
    assert (study.groups.nunique(), study.batches) == (20, None)


def test_a_confounded_run_in_the_ids_is_a_confounder():
    ids = [f"run{label + 1}_{i}" for i, label in enumerate(Y)]
    study = make_study(make_tables(make_values(np.random.default_rng(0), Y), Y, ids))
    assert (study.confounders[0].role, study.control_for(study.confounders[0])) == ("technical", None)


@pytest.mark.parametrize(
    ("heading", "names", "blocks"),
    [
        ("subtype", ["a1", "a2", "b1", "b2"], np.arange(60) // 15),
        ("call", ["none", "alpha", "beta", "gamma"], np.maximum(np.arange(60) // 10 - 2, 0)),
        ("T", [0, 1, 2, 3], np.arange(60) // 15),
        ("v7", ["F", "M"], np.arange(60) % 2),
        ("v8", ["positive", "negative"], np.arange(60) % 2),
        ("tumor_site", ["left", "right"], np.arange(60) % 2),
    ],
)
def test_biological_factors_are_neither_subjects_nor_batches(heading, names, blocks):
    assert make_block_study(blocks, heading, names).inferred == {}


def test_a_measurement_with_ties_and_an_effect_is_not_the_subject():
    rng = np.random.default_rng(0)
    weights = rng.integers(60, 85, 60)
    values = make_values(rng, Y) + np.outer(weights - 72, rng.normal(0, 0.1, designs.GENE_COUNT))
    assert make_study(make_tables(values, Y, kg=weights)).inferred == {}


def test_nothing_is_inferred_for_independent_samples():
    for seed in range(30):
        assert make_study(designs.simulate_independent_samples(np.random.default_rng(seed), 1)).inferred == {}


@pytest.mark.parametrize(
    ("heading", "names", "sd"),
    [
        ("FlowCell", ["x", "y", "z"], 0),
        ("when", ["3/1/21", "4/1/21", "5/1/21"], 0),
        ("round", ["R1", "R2", "R3"], 0.5),
    ],
)
def test_batches_are_found_by_heading_values_or_structure(heading, names, sd):
    blocks = np.arange(60) % 3
    study = make_block_study(blocks, heading, names, sd)
    assert (encode(study.batches), study.groups) == (blocks.tolist(), None)
    assert study.describe()["Batches"].startswith(f"3, inferred from {heading!r}")
    assert make_block_study(blocks, heading, names, sd, batches="none").batches is None


def test_several_batch_columns_are_combined():
    plates, sites = np.arange(60) % 2, np.arange(60) % 3
    tables = make_tables(make_values(np.random.default_rng(0), Y), Y, plate=plates, site=sites)
    for batches in (None, tables[1][["plate", "site"]][::-1]):
        assert encode(make_study(tables, batches=batches).batches) == (np.arange(60) % 6).tolist()


def test_a_completely_confounded_batch_is_a_confounder_unless_it_is_given():
    study = make_block_study(Y, "run", ["first", "second"])
    confounder = study.confounders[0]
    assert (study.batches, confounder.name, confounder.role) == (None, "run", "technical")
    assert study.control_for(confounder) is None
    with pytest.raises(gs.InputError, match="completely confounded"):
        make_block_study(Y, "run", ["first", "second"], batches=Y)


def test_hospitals_and_small_batches_are_never_subjects():
    rng, sites = np.random.default_rng(0), np.arange(180) % 9
    y = np.arange(180) // 90
    values = add_block_effect(rng, make_values(rng, y), sites, 1.0)
    ids = [f"TCGA-{'ABCDEFGHI'[site]}A-{n:04}-01" for n, site in enumerate(sites)]
    assert make_study(make_tables(values, y, ids), gs.Survival(rng.exponential(size=180), y)).groups is None
    assert make_block_study(np.arange(60) // 3, "batch", np.arange(20)).groups is None


def test_numbered_cases_and_controls_are_paired_only_if_they_correlate():
    ids, rng = [f"{name}_{n}" for name in ("control", "case") for n in range(30)], np.random.default_rng(0)
    values = make_values(rng, Y)
    assert make_study(make_tables(values, Y, ids)).groups is None
    assert (
        make_study(
            make_tables(add_block_effect(rng, values, np.arange(60) % 30, 0.3), Y, ids)
        ).groups.nunique()
        == 30
    )


def test_independent_samples_are_rarely_paired_by_their_numbers():
    ids = [f"{name}_{n}" for name in ("control", "case") for n in range(30)]
    studies = (make_study(make_tables(make_values(np.random.default_rng(s), Y), Y, ids)) for s in range(150))
    assert sum(study.groups is not None for study in studies) <= 3


@pytest.mark.parametrize(("effect", "is_batch"), [(0.25, False), (0.45, True)])
def test_unnamed_codes_are_batches_if_they_explain_much_of_the_variance(effect, is_batch):
    rng, codes = np.random.default_rng(0), np.arange(60) % 2
    values = make_values(rng, Y) + np.outer(2 * codes - 1, rng.choice([-effect, effect], designs.GENE_COUNT))
    assert (
        make_study(make_tables(values, Y, v1=np.array(["K1", "K2"])[codes])).batches is not None
    ) == is_batch
