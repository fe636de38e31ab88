// Sortable tables and the gene search. The page is complete without them. Users' text is inserted as text only.

const MAX_MATCHES = 12;
const NUMBER_COUNT = 7; // effect, low, high, -log10 p, -log10 FDR, and the range of the quartiles
const MISSING_STEP = 255;

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function createButton(className, onClick, ...children) {
  const button = createElement("button", className, ...children);
  button.type = "button";
  button.addEventListener("click", onClick);
  return button;
}

function sortTable(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const cell of heading.parentElement.cells) cell.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[heading.cellIndex]?.textContent.trim() ?? "";
    return { row, text, number: Number(text.split(/[ %]/)[0].replaceAll(",", "").replace("inf", "Infinity")) };
  });
  const isNumeric = rows.every(({ number }) => !Number.isNaN(number));
  const { compare } = new Intl.Collator("en", { numeric: true });
  const compareRows = (a, b) => (isNumeric ? a.number - b.number : compare(a.text, b.text));
  rows.sort((a, b) => !a.text - !b.text || sign * compareRows(a, b)); // empty cells stay last
  table.tBodies[0].append(...rows.map(({ row }) => row));
}

function enableSorting(table) {
  if (table.tBodies[0].rows.length < 2) return;
  for (const heading of table.tHead.rows[0].cells) {
    heading.append(createButton("sort", () => sortTable(table, heading), ...heading.childNodes));
  }
}

// The format is described in reporting/search.py.
async function decodeGenes(base64) {
  const text = atob(base64);
  const compressed = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const start = bytes.indexOf(0) + 1;
  const genes = JSON.parse(new TextDecoder().decode(bytes.subarray(0, start - 1)));
  const [count, length] = [genes.ids.length, NUMBER_COUNT * genes.ids.length];
  const words = new Uint32Array(length).map(
    (_, i) => (bytes[start + i] << 8) | (bytes[start + length + i] << 16) | (bytes[start + 2 * length + i] << 24),
  );
  const numbers = new Float32Array(words.buffer);
  const [effects, lows, highs, logP, logFdr, lowest, highest] = Array.from({ length: NUMBER_COUNT }, (_, row) =>
    numbers.subarray(row * count, (row + 1) * count),
  );
  const keys = genes.ids.map((id, i) => `\n${genes.symbols[i]}\n${id}\n ${genes.aliases[i]} `.toUpperCase());
  return { ...genes, effects, lows, highs, logP, logFdr, lowest, highest, keys, steps: bytes.subarray(start + 3 * length) };
}

// Symbols and ids come before aliases, and whole names before parts. Ties keep the order of the ranking.
function findGenes(genes, query) {
  const patterns = [`\n${query}\n`, ` ${query} `, `\n${query}`, query];
  const tiers = patterns.map(() => []);
  genes.keys.forEach((key, index) => {
    if (key.includes(query)) tiers[patterns.findIndex((pattern) => key.includes(pattern))].push(index);
  });
  return tiers.flatMap((tier) => tier.slice(0, MAX_MATCHES)).slice(0, MAX_MATCHES);
}

function formatNumber(value, digits = 3) {
  const rounded = Number(value.toPrecision(digits));
  return rounded !== 0 && Math.abs(rounded) < 0.001 ? rounded.toExponential() : String(rounded);
}

function formatName(genes, index) {
  const [symbol, id] = [genes.symbols[index], genes.ids[index]];
  return symbol && symbol !== id ? `${symbol} (${id})` : id;
}

function createFacts(genes, index) {
  const [effect, low, high] = [genes.effects, genes.lows, genes.highs].map((values) => formatNumber(values[index]));
  const isTested = !Number.isNaN(genes.logP[index]);
  const suffix = genes.classes[index] ? `, ${genes.classes[index]} against the others` : "";
  const [entrez, ...aliases] = genes.aliases[index].split(" ");
  const facts = {
    [genes.effect]: isTested ? `${effect} (95% interval ${low} to ${high})${suffix}` : "not tested",
    FDR: isTested ? formatNumber(10 ** -genes.logFdr[index], 2) : "",
    Rank: `${(index + 1).toLocaleString("en")} of ${genes.featureCount.toLocaleString("en")}`,
    "In the panel": index < genes.panelSize ? "yes" : "no",
    "Entrez id": entrez,
    Aliases: aliases.join(", "),
  };
  const entries = Object.entries(facts).filter(([, value]) => value);
  return createElement("dl", "", ...entries.flatMap(([k, v]) => [createElement("dt", "", k), createElement("dd", "", v)]));
}

function createQuartiles(genes, index) {
  const rows = genes.groups.flatMap((name, group) => {
    const steps = [0, 1, 2].map((row) => genes.steps[(3 * group + row) * genes.ids.length + index]);
    if (steps[0] === MISSING_STEP) return [];
    const shares = steps.map((step) => step / (MISSING_STEP - 1));
    const [lowest, highest] = [genes.lowest[index], genes.highest[index]];
    const [lower, median, upper] = shares.map((share) => formatNumber(lowest + share * (highest - lowest)));
    const halves = [0, 1].map((half) => {
      const bar = createElement("span", "");
      Object.assign(bar.style, { left: `${100 * shares[half]}%`, right: `${100 - 100 * shares[half + 1]}%` });
      return bar;
    });
    const cells = [name, `${median} (${lower} to ${upper})`, createElement("div", "box", ...halves)];
    return [createElement("tr", "", ...cells.map((cell) => createElement("td", "", cell)))];
  });
  const headings = ["Group (samples)", "Median (quartiles), log2", ""].map((text) => createElement("th", "", text));
  return rows.length ? createElement("table", "quartiles", createElement("tr", "", ...headings), ...rows) : "";
}

// Draws all genes once, and returns a function that marks one of them.
function prepareVolcano(genes) {
  const [width, height, margin] = [640, 480, 56];
  const xs = genes.isRatio ? genes.effects.map(Math.log2) : genes.effects;
  const findMaximum = (values) => values.reduce((a, b) => (Number.isFinite(b) ? Math.max(a, Math.abs(b)) : a), 1e-30);
  const [maxX, maxY] = [findMaximum(xs), findMaximum(genes.logP)];
  const getPoint = (index) => [
    (width + (xs[index] / maxX) * (width - 2 * margin)) / 2,
    height - margin - (genes.logP[index] / maxY) * (height - 2 * margin),
  ];
  const canvas = Object.assign(createElement("canvas", ""), { width, height, role: "img" });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  for (const [colour, isSignificant] of [["#bfbfbf", false], ["#0072b2", true]]) {
    context.fillStyle = colour;
    xs.forEach((_, index) => {
      const [x, y] = getPoint(index);
      if (genes.logFdr[index] > -Math.log10(0.05) === isSignificant) context.fillRect(x - 2, y - 2, 4, 4);
    });
  }
  Object.assign(context, { font: "22px sans-serif", textAlign: "center", fillStyle: "#1d2329" });
  const label = genes.isRatio ? `log2 ${genes.effect.toLowerCase()}` : genes.effect;
  context.fillText(`${label}, from ${formatNumber(-maxX, 2)} to ${formatNumber(maxX, 2)}`, width / 2, height - 14);
  context.fillText(`-log10 p, up to ${formatNumber(maxY, 2)}; blue: FDR below 5%`, width / 2, 26);
  const background = context.getImageData(0, 0, width, height);
  return (index) => {
    context.putImageData(background, 0, 0);
    Object.assign(context, { strokeStyle: "#d55e00", lineWidth: 6 });
    context.beginPath();
    context.arc(...getPoint(index), 12, 0, 2 * Math.PI);
    context.stroke();
    canvas.ariaLabel = `${formatName(genes, index)} in the volcano plot`;
    return canvas;
  };
}

async function enableSearch(section) {
  const genes = await decodeGenes(section.dataset.genes);
  const [input, matches, details] = ["input", ".matches", ".gene"].map((selector) => section.querySelector(selector));
  const markInVolcano = prepareVolcano(genes);
  const showGene = (index) => {
    const title = createElement("h3", "", formatName(genes, index));
    const text = createElement("div", "", title, createFacts(genes, index), createQuartiles(genes, index));
    details.replaceChildren(text, Number.isNaN(genes.logP[index]) ? "" : markInVolcano(index));
  };
  const search = () => {
    const query = input.value.trim().toUpperCase();
    const indices = query ? findGenes(genes, query) : [];
    const buttons = indices.map((index) => createButton("chip", () => showGene(index), formatName(genes, index)));
    const scope = genes.ids.length < genes.featureCount ? `the best ${genes.ids.length.toLocaleString("en")}` : "the measured";
    matches.replaceChildren(...(query && !buttons.length ? [`No match among ${scope} features.`] : buttons));
    details.replaceChildren();
    if (indices.length) showGene(indices[0]);
  };
  input.addEventListener("input", search);
  for (const chip of document.querySelectorAll("span.chip")) {
    const onClick = () => {
      input.value = chip.textContent;
      search();
      section.scrollIntoView();
    };
    chip.replaceWith(createButton("chip", onClick, chip.textContent));
  }
  section.hidden = false;
}

document.querySelectorAll(".scroll table").forEach(enableSorting);
document.querySelectorAll("search[data-genes]").forEach(enableSearch);
