# Every experiment on the real data. The notebooks' defaults are the papers' parameters.
version: 1
reports:
  - notebook: data
    datasets: [leukemia, prostate, colon, dlbcl, lymphoma-shipp]

  # Chen 2010
  - notebook: chen-genes
    datasets: [leukemia, prostate]
  - notebook: chen-accuracy
    datasets: [leukemia, prostate]

  # Mohammadi 2011. The DLBCL clones have no gene names, so lymphoma-shipp shows GO at work on a lymphoma.
  - notebook: mohammadi-methods
    datasets: &mohammadi [colon, dlbcl, prostate, lymphoma-shipp]
  - notebook: mohammadi-threshold
    id: paper
    datasets: [colon, dlbcl, prostate]
  - notebook: mohammadi-threshold
    id: lymphoma-shipp
    datasets: [lymphoma-shipp]
  - notebook: mohammadi-markers
    datasets: *mohammadi
  - notebook: selection-bias
    datasets: *mohammadi

  # What the genes mean
  - notebook: annotation
    datasets: [leukemia, prostate, colon, lymphoma-shipp, lung-gordon, cns-pomeroy, sex-pickrell]
  - notebook: relevance
    datasets: [leukemia, prostate, colon, lymphoma-shipp, lung-gordon, cns-pomeroy]
  - notebook: interactions
    datasets: [leukemia, prostate, colon, lymphoma-shipp, lung-gordon, cns-pomeroy, sex-pickrell]
  - notebook: interactions
    id: leukemia-menche
    datasets: [leukemia]
    parameters: {network: menche}

  # The whole analysis for each outcome. dlbcl is the paper's cut at four years, and dlbcl-survival its true follow-up.
  - notebook: analyze
    id: mouse-flu
    datasets: [mouse-flu]
    parameters: &small_tables {max_gene_rows: 200}
  - notebook: analyze
    id: subtypes
    datasets: [srbct, scanb]
    parameters: *small_tables
  - notebook: analyze
    id: prognosis
    datasets: [lymphoma-chop, scanb-survival, dlbcl-survival, dlbcl]
    parameters: *small_tables
  - notebook: analyze
    id: continuous
    datasets: [riboflavin, liver-toxicity]
    parameters: *small_tables

  # Exploration and planning
  - {notebook: tutorial}
  - notebook: explore
    datasets: [colon]
  - notebook: explore
    datasets: [scanb-survival]
    parameters: {genes: [ESR1, AURKA], contrast: er_status}
  - notebook: gene-sets
    datasets: [scanb-er]
    parameters: {gene_sets: hallmark}
  - notebook: gene-sets
    datasets: [leukemia]
    parameters: {max_rows: 200}
  - notebook: sample-size
    datasets: [prostate, lymphoma-chop]

  # Beyond the papers
  - notebook: comparison
    id: eight-cohorts
    datasets: [colon, dlbcl, leukemia, prostate, lymphoma-shipp, lung-gordon, cns-pomeroy, sex-pickrell, asthma, marfan]
    parameters:
      methods: [snr, tnom, mdmr, svst, fisher-r, fisher-svm-rfe, svm-rfe-stepped, all-genes]
      repeats: 6
  - notebook: comparison
    id: subtypes
    datasets: [srbct, scanb]
    parameters: {methods: [random], n_genes: 20}
  - notebook: comparison
    id: prognosis
    datasets: [lymphoma-chop, lymphoma-rchop, scanb-survival]
    parameters: {methods: [random]}
  - notebook: comparison
    id: continuous
    datasets: [riboflavin, liver-toxicity]
    parameters: {methods: [random], repeats: 20}
  - notebook: external
    datasets: [prostate]
    parameters: {external: prostate-welsh}
  - notebook: external
    datasets: [leukemia]
    parameters: {external: leukemia-armstrong}
  - notebook: external
    datasets: [colon]
    parameters: {external: colon-gse4183, external_log_base: 2}
  - notebook: external
    datasets: [lymphoma-chop]
    parameters: {external: lymphoma-rchop}
  - notebook: external
    datasets: [scanb-survival]
    parameters: {horizon: 1826}
  - notebook: recalibration
    datasets: [prostate]
    parameters: {external: prostate-welsh}
  - notebook: recalibration
    id: leukemia-qpcr
    datasets: [leukemia]
  - notebook: published-signatures
    datasets: [leukemia-armstrong]
  - notebook: published-signatures
    datasets: [prostate-welsh]
    parameters: {source: prostate}
  - notebook: published-signatures
    datasets: [colon-gse4183]
    parameters: {source: colon}
  - notebook: analyze
    id: prostate-cohorts
    parameters:
      expression: [prostate-yu, prostate-lapointe, prostate-tomlins, prostate-varambally]
  - notebook: analyze
    id: glioma-cohorts
    parameters:
      expression: [glioma-freije, glioma-phillips, glioma-sun, glioma-petalidis, glioma-gravendeel, glioma-paugh]
