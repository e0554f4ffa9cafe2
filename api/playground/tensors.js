// The view of a model that takes tensors: its signature, a request to edit, and the outputs.
import { byId, formatDuration, html } from "./dom.js";
import { modelPath, send } from "./server.js";

const MOST_WRITTEN_ELEMENTS = 64;
const MOST_FILLED_ELEMENTS = 16 * 1024 * 1024;
const MOST_WHOLE_ELEMENTS = 1000; // past this, only the ends of each axis are shown
const EDGE_ELEMENTS = 3;
const EXAMPLE_VALUES = { BOOL: true, BYTES: "1" };

let model = null;

const countOf = (shape) => shape.reduce((count, size) => count * size, 1);
const listOf = (items) => `[${items.join(", ")}]`;

function signatureRow({ name, datatype, shape }) {
  const dimensions = listOf(shape.map((size) => (size < 0 ? "any" : size)));
  const cells = [datatype, dimensions].map((text) => html("td", {}, text));
  return html("tr", {}, html("th", { scope: "row" }, name), ...cells);
}

// Ones, with every free dimension 1.
function exampleInput({ name, datatype, shape }) {
  const sizes = shape.map((size) => (size < 0 ? 1 : size));
  const one = JSON.stringify(EXAMPLE_VALUES[datatype] ?? 1);
  const values =
    countOf(sizes) > MOST_WRITTEN_ELEMENTS
      ? `"fill": ${one}`
      : `"data": ${listOf(Array(countOf(sizes)).fill(one))}`;
  const head = `"name": ${JSON.stringify(name)}, "datatype": "${datatype}"`;
  return `  {${head}, "shape": ${listOf(sizes)}, ${values}}`;
}

export function open(metadata) {
  const inputs = metadata.inputs.map(exampleInput);
  model = metadata.name;
  byId("inputs").replaceChildren(...metadata.inputs.map(signatureRow));
  byId("outputs").replaceChildren(...metadata.outputs.map(signatureRow));
  byId("body").value = `{"inputs": [\n${inputs.join(",\n")}\n]}`;
  byId("body").rows = Math.min(inputs.length + 3, 12);
  byId("fill-hint").hidden = !byId("body").value.includes('"fill":');
}

// Integers past 2^53 keep their digits, where the browser can tell them.
function parseExactly(text, keep) {
  return JSON.parse(text, (key, value, context) =>
    Math.abs(value) > Number.MAX_SAFE_INTEGER && typeof value === "number" && context
      ? keep(context.source)
      : value,
  );
}

function expandFills(text) {
  const body = parseExactly(text, JSON.rawJSON);
  for (const input of body.inputs.filter((each) => "fill" in each)) {
    if (!Array.isArray(input.shape) || !(countOf(input.shape) <= MOST_FILLED_ELEMENTS))
      throw new Error(`"fill" needs a shape of at most ${MOST_FILLED_ELEMENTS} elements.`);
    input.data = Array(countOf(input.shape)).fill(input.fill);
    delete input.fill;
  }
  return JSON.stringify(body);
}

// Without "fill", the text goes as it was typed, and the server is its judge.
export function request() {
  const text = byId("body").value;
  const body = /"fill"\s*:/.test(text) ? expandFills(text) : text;
  return { path: `${modelPath(model)}/infer`, body };
}

function formatTensor({ datatype, shape, data }) {
  const elides = data.length > MOST_WHOLE_ELEMENTS;
  const formatElement = datatype === "BYTES" ? JSON.stringify : String;

  function formatAxis(axis, offset) {
    if (axis === shape.length) return formatElement(data[offset]);
    const stride = countOf(shape.slice(axis + 1));
    const parts = [];
    for (let i = 0; i < shape[axis]; i++) {
      if (elides && i === EDGE_ELEMENTS && shape[axis] > 2 * EDGE_ELEMENTS) {
        parts.push("…");
        i = shape[axis] - EDGE_ELEMENTS;
      }
      parts.push(formatAxis(axis + 1, offset + i * stride));
    }
    return `[${parts.join(axis + 1 < shape.length ? `,\n${" ".repeat(axis + 1)}` : ", ")}]`;
  }
  return data.length > 0 ? formatAxis(0, 0) : "[]";
}

function outputFigure(output) {
  const kind = html("span", { class: "hint" }, `${output.datatype} ${listOf(output.shape)}`);
  return html(
    "figure",
    {},
    html("figcaption", {}, output.name, " ", kind),
    html("pre", { class: "code", tabindex: 0 }, formatTensor(output)),
  );
}

export async function run({ path, body }, signal) {
  const started = performance.now();
  const text = await (await send(path, body, signal)).text();
  const elapsed = performance.now() - started;
  byId("tensors").replaceChildren(...parseExactly(text, String).outputs.map(outputFigure));
  byId("empty").hidden = true;
  byId("tensors").hidden = false;
  return formatDuration(elapsed);
}
