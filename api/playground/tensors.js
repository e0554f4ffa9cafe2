// The view of a model that takes tensors: its signature, a request to edit, and the outputs.
import { byId, formatDuration, html, sayCuts } from "./dom.js";
import { countOf, exampleBodies, listOf } from "./example.js";
import { modelPath, send } from "./server.js";

const MOST_FILLED_ELEMENTS = 16 * 1024 * 1024;
const MOST_WHOLE_ELEMENTS = 1000; // past this, only the ends of each axis are shown
const EDGE_ELEMENTS = 3;

let model = null;
let examples = []; // the one that was filled in, and then those that are left to try

function signatureRow({ name, datatype, shape }) {
  const dimensions = listOf(shape.map((size) => (size < 0 ? "any" : size)));
  const cells = [datatype, dimensions].map((text) => html("td", {}, text));
  return html("tr", {}, html("th", { scope: "row" }, name), ...cells);
}

function showExample() {
  byId("body").value = examples[0];
  byId("fill-hint").hidden = !examples[0].includes('"fill":');
}

export function open(metadata) {
  model = metadata.name;
  examples = exampleBodies(metadata.inputs);
  if (examples.length > 1) examples.push(examples[0]); // if none works, the smallest stays
  byId("inputs").replaceChildren(...metadata.inputs.map(signatureRow));
  byId("outputs").replaceChildren(...metadata.outputs.map(signatureRow));
  byId("body").rows = Math.min(metadata.inputs.length + 3, 12);
  showExample();
}

export function amend() {
  if (byId("body").value !== examples[0] || examples.length === 1) return false;
  examples.shift();
  showExample();
  return true;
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
  const { outputs, parameters = {} } = parseExactly(text, String);
  sayCuts({ ...parameters, reachedLimit: parameters.finish_reason === "length" });
  byId("tensors").replaceChildren(...outputs.map(outputFigure));
  byId("empty").hidden = true;
  byId("tensors").hidden = false;
  return formatDuration(elapsed);
}
