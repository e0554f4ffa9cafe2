// The view of a model that generates: its form, and the stream of its answer.
import { byId, formatDuration, html, sayCuts } from "./dom.js";
import * as player from "./player.js";
import { Recording } from "./recording.js";
import { modelPath, readEvents, send } from "./server.js";

const EXAMPLE_IDS = "3 2 1";
const MOST_BEAMS = 256;
// For a model that needs a language and has none of its own, in each spelling of the codes.
const EXAMPLE_LANGUAGES = { source_lang: /^eng?(_|$)/, target_lang: /^deu?(_|$)/ };

let model = null;
let hasTokenizer = false;
let example = "";
let info = {};

function offerLanguages(codes) {
  for (const id of Object.keys(EXAMPLE_LANGUAGES)) {
    const options = codes.map((code) => html("option", {}, code));
    byId(id).replaceChildren(html("option", { value: "" }, "default"), ...options);
    byId(id).parentElement.hidden = codes.length === 0;
  }
}

export function open(metadata) {
  const prompt = byId("prompt");
  const isUntouched = prompt.value === "" || prompt.value === example;
  model = metadata.name;
  hasTokenizer = "example_input" in metadata.parameters;
  example = metadata.parameters.example_input ?? EXAMPLE_IDS;
  if (isUntouched) prompt.value = example;
  byId("prompt-label").textContent = hasTokenizer ? "Prompt" : "Token ids";
  info = metadata.parameters;
  const beams = byId("beams");
  beams.max = metadata.parameters.max_beams ?? MOST_BEAMS;
  beams.value = Math.min(beams.value, beams.max) || beams.value;
  offerLanguages(metadata.parameters.languages?.split(" ") ?? []);
}

export function amend(error) {
  for (const [id, usual] of Object.entries(EXAMPLE_LANGUAGES)) {
    const codes = [...byId(id).options].slice(1).map((option) => option.value);
    if (byId(id).value || codes.length === 0 || !error.message.includes(`'${id}'`)) continue;
    byId(id).value = codes.find((code) => usual.test(code)) ?? codes[0];
    return true;
  }
  return false;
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

// A text that the server will search in pieces has one result. Asking for more would keep a
// translation whole, which loses sentences, so a text that may have several counts too.
function isDocument(others) {
  const split = others.split ?? info.split;
  if (split) return split.toLowerCase() !== "none";
  const text = byId("prompt").value.trim();
  const hasTarget = Boolean(others.target_lang || byId("target_lang").value);
  const translates = info.translates || hasTarget || /^\s*translate /i.test(others.prefix || text);
  return translates && /[\p{Sentence_Terminal}…\n].*\p{L}/su.test(text);
}

export function request() {
  const others = readOtherParameters();
  const beams = Number(byId("beams").value);
  const most = isDocument(others) ? 1 : (others.num_beams ?? beams);
  const parameters = {
    num_beams: beams,
    num_return_sequences: Math.min(most, Number(byId("best").value)),
    max_new_tokens: Number(byId("max-tokens").value) || undefined,
    source_lang: byId("source_lang").value || undefined,
    target_lang: byId("target_lang").value || undefined,
    ...readConstraints(),
    ...others,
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
  const [best] = last.sequences;
  sayCuts({ ...last, reachedLimit: best.finish_reason === "length" });
  await player.finished();
  signal.throwIfAborted();
  const cut = last.truncated ? ", cut to fit" : "";
  return `${last.usage.input_tokens} tokens in${cut} · ${best.token_ids.length} out · ${elapsed}`;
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
