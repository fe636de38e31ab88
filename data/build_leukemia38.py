"""Rebuild leukemia38.tsv.xz from Debian's r-bioc-multtest.

apt-get download r-bioc-multtest && dpkg -x r-bioc-multtest_*.deb unpacked
python data/build_leukemia38.py unpacked
"""

import sys
from pathlib import Path

import pandas as pd
import rdata


def main(unpacked: Path) -> None:
    golub = rdata.read_rda(unpacked / "usr/lib/R/site-library/multtest/data/golub.RData")
    _, descriptions, probes = golub["golub.gnames"].reshape(3, -1)
    samples = [f"{'AML' if label else 'ALL'}{n:02}" for n, label in enumerate(golub["golub.cl"], 1)]
    table = pd.DataFrame(golub["golub"].to_numpy(), pd.Index(probes, name="probe"), samples)
    table.insert(0, "description", descriptions)
    table.to_csv(Path(__file__).with_name("leukemia38.tsv.xz"), sep="\t")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
