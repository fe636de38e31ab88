"""Simulated study designs. Each function takes a generator and the markers' effect, and returns a matrix
with its sample sheet. The outcome is the sheet's `status`; the first `MARKER_COUNT` genes are the markers."""

import numpy as np
import pandas as pd

import genesel as gs

GENE_COUNT, MARKER_COUNT = 150, 10


def make_values(rng, y, effect=0.0, gene_count=GENE_COUNT, noise=1.0):
    values = rng.normal(8, 1, gene_count) + rng.normal(0, noise, (len(y), gene_count))
    values[:, :MARKER_COUNT] += effect * np.outer(y, (-1) ** np.arange(MARKER_COUNT))
    return values


def add_block_effect(rng, values, blocks, sd):
    return values + rng.normal(0, sd, (blocks.max() + 1, values.shape[1]))[blocks]


def make_tables(values, y, ids=None, genes=None, **columns):
    ids = pd.Index([f"Q{i:03}" for i in range(len(y))] if ids is None else ids, name="id")
    genes = [f"g{j:04}" for j in range(values.shape[1])] if genes is None else genes
    sheet = pd.DataFrame({"status": np.where(y, "case", "control"), **columns}, ids)
    return pd.DataFrame(values, ids, genes), sheet


def read_tables(tables, directory, **options):
    values, sheet = tables
    values.T.round(4).rename_axis("gene").to_csv(directory / "expr.csv")
    sheet.to_csv(directory / "samples.csv")
    return gs.read(directory / "expr.csv", directory / "samples.csv", label="status", **options)


def make_clusters(rng, effect, subject_count=20, size=3):
    subjects = np.arange(subject_count).repeat(size)
    y = subjects % 2
    return add_block_effect(rng, make_values(rng, y, effect, noise=0.7**0.5), subjects, 0.3**0.5), y, subjects


def simulate_subject_column(rng, effect):
    values, y, subjects = make_clusters(rng, effect)
    heading, template = [("ferret", "F{}"), ("Tier", "{}"), ("origin_key", "zq-{}x")][rng.integers(3)]
    return make_tables(values, y, **{heading: [template.format(subject + 1) for subject in subjects]})


def simulate_irregular_subject_column(rng, effect):
    """One cell is empty, and one subject is in both classes."""
    values, y, subjects = make_clusters(rng, effect)
    y[0] = 1
    return make_tables(values, y, litter=[f"L{s}" if i != 7 else "" for i, s in enumerate(subjects)])


def simulate_subject_in_id(rng, effect):
    values, y, subjects = make_clusters(rng, effect)
    templates = ["K{0:02}_rep{1}", "TCGA-ZZ-{0:04}-0{1}A", "aliquot{1}.w{0}", "17-{0:03}{2}", "x{0}t{1}"]
    template = templates[rng.integers(len(templates))]
    return make_tables(
        values, y, [template.format(s, i % 3 + 1, "ABC"[i % 3]) for i, s in enumerate(subjects)]
    )


def simulate_single_cells(rng, effect, donor_count=8):
    donors = np.arange(donor_count).repeat(96 // donor_count)
    y = donors % 2
    logs = add_block_effect(rng, make_values(rng, y, effect, noise=0.4), donors, 0.3)
    counts = rng.poisson(np.exp(logs - 7 + rng.normal(0, 0.3, (len(y), 1))))
    barcodes = ["".join(rng.choice(list("ACGT"), 16)) for _ in y]
    names = np.array(["ash", "beech", "cedar", "elm", "fir", "larch", "oak", "yew"])[donors]
    if rng.random() < 0.5:
        return make_tables(counts, y, barcodes, **{"orig.ident": names})
    return make_tables(
        counts, y, [f"{name}_{barcode}" for name, barcode in zip(names, barcodes, strict=True)]
    )


def simulate_four_donors(rng, effect):
    return simulate_single_cells(rng, effect, 4)


def simulate_batch(rng, effect, overlap=6):
    y = np.arange(2).repeat(30)
    batches = np.where(np.arange(60) % 30 < overlap, 1 - y, y)
    styles = [("seq_round", ["1", "2"]), ("when", ["2021-03-04", "2021-06-11"]), ("Charge", ["K1", "K2"])]
    heading, names = styles[rng.integers(len(styles))]
    values = add_block_effect(rng, make_values(rng, y, effect), batches, 0.5)
    return make_tables(values, y, **{heading: np.array(names)[batches]})


def simulate_confounded_batch(rng, effect):
    values, sheet = simulate_batch(rng, effect, overlap=0)
    return values, sheet.set_axis(["status", "plate"], axis=1)


def simulate_hidden_sex(rng, effect):
    y = np.arange(2).repeat(30)
    is_male = np.where(np.arange(60) % 30 < 6, 1 - y, y)
    values = make_values(rng, y, effect)
    values[:, -5:] += np.outer(is_male, [-5, 5, 4, 4, 3])
    genes = [f"g{j:04}" for j in range(GENE_COUNT - 5)] + ["XIST", "RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY"]
    return make_tables(values, y, genes=genes)


def simulate_age(rng, effect):
    y = np.arange(60) % 2
    age = rng.normal(50 + 14 * y, 9).round()
    values = make_values(rng, y, effect)
    values[:, 20:60] += np.outer((age - 57) / 10, rng.normal(0, 1, 40))
    return make_tables(values, y, age=age)


def simulate_class_shift(rng, effect):
    y = np.arange(60) % 2
    return make_tables(make_values(rng, y, effect, 60) + 0.5 * y[:, None], y)


def simulate_detection_limit(rng, effect):
    y = np.arange(60) % 2
    values, limits = make_values(rng, y, effect), np.where(y, 7.0, 5.5)[:, None]
    return make_tables(np.where(values < limits, [np.nan, 0.0, limits][rng.integers(3)], values), y)


def simulate_depth(rng, effect):
    y = np.arange(60) % 2
    logs = make_values(rng, y, effect / 2, noise=0.4) + rng.normal(-6, 1, GENE_COUNT)
    return make_tables(rng.poisson(np.exp(logs + rng.normal(1.5 * y, 0.2)[:, None])), y)


def simulate_pairs(rng, effect):
    pairs, y = np.arange(20).repeat(2), np.arange(40) % 2
    values = make_values(rng, y, effect, noise=0.3)
    values += rng.normal(0, rng.lognormal(-0.3, 0.8, GENE_COUNT), (20, GENE_COUNT))[pairs]
    return make_tables(values, y, twin=[f"w{pair}" for pair in pairs])


def simulate_cell_lines(rng, effect):
    """4 cell lines x 2 treatments x 2 replicates, with nothing that names the lines."""
    lines, y = np.arange(4).repeat(4), np.arange(16) // 2 % 2
    return make_tables(add_block_effect(rng, make_values(rng, y, effect, noise=0.1), lines, 1.5), y)


def simulate_independent_samples(rng, effect):
    """Sex, grade and age affect some genes, but are independent of the class."""
    y = np.arange(60) % 2
    sex, grade, age = rng.integers(2, size=60), rng.integers(3, size=60), rng.integers(35, 80, 60)
    values = make_values(rng, y, effect)
    values[:, 20:50] += np.column_stack([sex, grade - 1, (age - 57) / 13]) @ rng.normal(0, 0.5, (3, 30))
    return make_tables(values, y, sex=np.where(sex, "M", "F"), grade=grade + 1, age=age)


def make_assay_counts(changed_count, gene_count=30, seed=0):
    """A targeted assay of 60 samples, in whose odd rows the first `changed_count` genes rise threefold."""
    rng = np.random.default_rng(seed)
    means = rng.lognormal(5.5, 1, gene_count) * rng.lognormal(0, 0.3, (60, gene_count))
    means[1::2, :changed_count] *= 3
    return rng.poisson(means * rng.lognormal(0, 0.4, (60, 1))).astype(float)


def simulate_gene_sets(seed, shift, sample_count=60, gene_count=1500):
    """Twenty blocks of 20 genes with a correlation of 0.3, and 100 random sets of the other genes.

    Five blocks and five of the other sets are named "shifted", and differ by `shift` SDs between the classes.
    """
    rng, y = np.random.default_rng(seed), np.arange(sample_count) % 2
    X = pd.DataFrame(rng.normal(size=(sample_count, gene_count))).rename(columns="g{:04}".format)
    factors = rng.normal(size=(sample_count, 20)).repeat(20, axis=1)
    X.iloc[:, :400] = 0.7**0.5 * X.iloc[:, :400] + 0.3**0.5 * factors
    lists = [
        *np.arange(400).reshape(20, 20),
        *(rng.choice(np.arange(400, gene_count), 20, False) for _ in range(100)),
    ]
    sets = {
        f"{'shifted' if n < 5 or n >= 115 else 'null'}{n}": X.columns[genes] for n, genes in enumerate(lists)
    }
    for number, name in enumerate(name for name in sets if name.startswith("shifted")):
        X[sets[name]] += (-1) ** number * shift * y[:, None]
    return X + 8, y, sets
