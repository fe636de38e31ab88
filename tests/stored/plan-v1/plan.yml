# A version 1 plan. Never edit it: every release must read it as it is.
version: 1
reports:
  - notebook: my/survey.ipynb
    datasets: [colon, prostate]
    parameters: {repeats: 20, alpha: 1e-3, n_genes: auto}
  - notebook: my/survey
    id: quick
    datasets: [colon, leukemia]
  - notebook: my/across.ipynb
    id: cancers
    datasets: [colon, prostate]
  - notebook: my/across.ipynb
