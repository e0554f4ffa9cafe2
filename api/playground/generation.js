// The view of a model that generates: its form, and the stream of its answer.
import { byId, formatDuration } from "./dom.js";
import * as player from "./player.js";
import { Recording } from "./recording.js";
import { modelPath, readEvents, send } from "./server.js";

const EXAMPLE_IDS = "3 2 1";

let model = null;
let hasTokenizer = false;
let example = "";

export function open(metadata) {
  const prompt = byId("prompt");
  const isUntouched = prompt.value === "" || prompt.value === example;
  model = metadata.name;
  hasTokenizer = "example_input" in metadata.parameters;
  example = metadata.parameters.example_input ?? EXAMPLE_IDS;
  if (isUntouched) prompt.value = example;
  byId("prompt-label").textContent = hasTokenizer ? "Prompt" : "Token ids";
}

function readInput() {
  const text = byId("prompt").value;
  if (hasTokenizer) return { text_input: text };
  if (/[^\d\s,[\]]/.test(text))
    throw new Error(`This model has no tokenizer. Give token ids, such as ${EXAMPLE_IDS}.`);
  return { input_ids: (text.match(/\d+/g) ?? []).map(Number) };
}

function readOtherParameters() {
  try {
    const parameters = JSON.parse(byId("more").value.trim() || "{}");
    if (parameters?.constructor !== Object) throw new Error("they need braces");
    return parameters;
  } catch (error) {
    throw new Error(`The other parameters are not a JSON object: ${error.message}`);
  }
}

function readConstraints() {
  const constraints = {};
  for (const field of byId("steer").querySelectorAll("[name]")) {
    if (!field.value.trim()) continue;
    const lines = field.value.split("\n").filter((line) => line.trim());
    constraints[field.name] = field.matches("textarea") ? lines : field.value;
  }
  return constraints;
}

export function request() {
  const beams = Number(byId("beams").value);
  const parameters = {
    num_beams: beams,
    num_return_sequences: Math.min(beams, Number(byId("best").value)),
    max_new_tokens: Number(byId("max-tokens").value) || undefined,
    ...readConstraints(),
    ...readOtherParameters(),
  };
  const indented = JSON.stringify({ ...readInput(), parameters }, null, 1);
  const body = indented.replace(/,\n */g, ", ").replace(/\n */g, "");
  return { path: `${modelPath(model)}/generate_stream`, body, streams: true };
}

function withDrafts(body) {
  const parsed = JSON.parse(body);
  parsed.parameters.draft ??= true;
  return JSON.stringify(parsed);
}

export async function run({ path, body }, signal) {
  const started = performance.now();
  const response = await send(path, withDrafts(body), signal);
  const recording = new Recording(hasTokenizer);
  player.load(recording, signal);
  let last = null;
  for await (last of readEvents(response)) {
    recording.add(last);
    player.advance();
  }
  if (!last?.sequences) throw new Error("The connection closed before the answer was complete.");
  const elapsed = formatDuration(performance.now() - started);
  await player.finished();
  signal.throwIfAborted();
  const tokens = last.sequences[0].token_ids.length;
  const cut = last.truncated ? ", cut to fit" : "";
  return `${last.usage.input_tokens} tokens in${cut} · ${tokens} out · ${elapsed}`;
}

byId("steer-toggle").addEventListener("click", () => {
  byId("steer").hidden = !byId("steer").hidden;
  byId("steer-toggle").setAttribute("aria-expanded", !byId("steer").hidden);
});

// The button tells of fields that still count while they are folded away.
byId("steer").addEventListener("input", () => {
  const fields = [...byId("steer").querySelectorAll("textarea, input")];
  byId("steer-count").textContent = fields.filter((field) => field.value.trim()).length || "";
});
