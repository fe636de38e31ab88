"""Write reference/camera.tsv: how many of ten shifted sets limma's camera finds. Needs R with limma."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

SCRIPT = """
x <- as.matrix(read.csv("x.csv", row.names = 1))
lines <- strsplit(readLines("sets.txt"), " ")
sets <- setNames(lapply(lines, function(l) l[-1]), sapply(lines, function(l) l[1]))
result <- limma::camera(x, limma::ids2indices(sets, rownames(x)), cbind(1, (seq_len(ncol(x)) - 1) %% 2),
  inter.gene.cor = NA)
cat(sum(result$FDR < 0.05 & startsWith(rownames(result), "shifted")))
"""

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from simulated_designs import simulate_gene_sets

    rows = []
    for count, shift in [(8, 1.5), (20, 0.7), (60, 0.25), (60, 0.5), (200, 0.25)]:
        for seed in range(20):
            X, _, sets = simulate_gene_sets(seed, shift, sample_count=count)
            with tempfile.TemporaryDirectory() as directory:
                X.T.to_csv(Path(directory, "x.csv"))
                Path(directory, "sets.txt").write_text(
                    "".join(f"{k} {' '.join(v)}\n" for k, v in sets.items())
                )
                found = subprocess.check_output(["Rscript", "-e", SCRIPT], cwd=directory, text=True)
            rows.append({"sample_count": count, "shift": shift, "seed": seed, "found": int(found)})
    pd.DataFrame(rows).to_csv(Path(__file__).with_name("reference") / "camera.tsv", sep="\t", index=False)
