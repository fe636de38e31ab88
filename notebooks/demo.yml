# The experiments on the bundled data, with fewer repeats than the papers'.
version: 1
reports:
  - {notebook: data, datasets: [leukemia38]}
  - {notebook: chen-genes, datasets: [leukemia38]}
  - {notebook: chen-accuracy, datasets: [leukemia38], parameters: {repeats: 10}}
  - {notebook: mohammadi-methods, datasets: [leukemia38], parameters: {repeats: 2}}
  - {notebook: mohammadi-threshold, id: leukemia38, datasets: [leukemia38], parameters: {repeats: 2}}
  - {notebook: mohammadi-markers, datasets: [leukemia38], parameters: {repeats: 2}}
  - {notebook: selection-bias, datasets: [leukemia38], parameters: {repeats: 5}}
  - {notebook: annotation, datasets: [leukemia38], parameters: {mygene: false}}
  - {notebook: analyze, id: leukemia38}
