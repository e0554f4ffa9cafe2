// The view of an encoder: a ranked list, the scores of labels, or entities marked in the text.
import { byId, formatDuration, formatScore, html, sayCuts } from "./dom.js";
import { modelPath, send } from "./server.js";

const PASSAGES = [
  "Cats sleep for most of the day.",
  "Paris is the capital of France.",
  "The Eiffel Tower stands on the Champ de Mars in Paris.",
  "Berlin has about 3.7 million people.",
].join("\n");
const QUERY = "Where is the Eiffel Tower?";
const HUES = 7; // that encoder.css has for kinds of entity

let model = "";
let task = null;

const passages = () => byId("passages").value.split("\n").filter((line) => line.trim());
const predict = (body) => ({ path: `${modelPath(model)}/predict`, body });
const count = (items, one, many) => `${items.length} ${items.length === 1 ? one : many}`;

function scoredList(rows) {
  const item = ([text, score]) =>
    html(
      "li",
      {},
      html("span", { dir: "auto" }, text),
      html("meter", { value: score, "aria-hidden": true }),
      html("span", { class: "code" }, formatScore(score, 3)),
    );
  return html("ol", { class: "scored" }, ...rows.toSorted((a, b) => b[1] - a[1]).map(item));
}

// Offsets count code points, where a JavaScript string counts halves of some.
function markedText(text, entities) {
  const characters = [...text];
  const kinds = [...new Set(entities.map((entity) => entity.entity_group))].sort();
  const parts = [];
  let done = 0;
  for (const { entity_group: kind, score, start, end } of entities) {
    const from = Math.max(start, done);
    const attributes = { class: `hue-${kinds.indexOf(kind) % HUES}`, title: formatScore(score, 3) };
    parts.push(
      characters.slice(done, from).join(""),
      html("mark", attributes, characters.slice(from, end).join(""), html("small", {}, kind)),
    );
    done = Math.max(end, done);
  }
  return html("p", { class: "marked", dir: "auto" }, ...parts, characters.slice(done).join(""));
}

// `show` gives the answer's element and a few words on it.
const TASKS = {
  "feature-extraction": {
    label: "Text",
    example: QUERY,
    listLabel: "Texts to compare it with, one a line",
    request: (text) => predict({ inputs: { source_sentence: text, sentences: passages() } }),
    show: (cosines, { inputs }) => [
      scoredList(cosines.map((cosine, i) => [inputs.sentences[i], cosine])),
      "Cosine similarity",
    ],
  },
  "text-ranking": {
    label: "Query",
    example: QUERY,
    listLabel: "Documents, one a line",
    request: (query) => ({ path: "v2/rerank", body: { model, query, documents: passages() } }),
    show: ({ results }, { documents }) => [
      scoredList(results.map((result) => [documents[result.index], result.relevance_score])),
      count(results, "document", "documents"),
    ],
  },
  "text-classification": {
    label: "Text",
    example: "A slow start, but I loved every minute of the second half.",
    request: (inputs) => predict({ inputs, parameters: { top_k: null } }),
    show: (labels) => [
      scoredList(labels.map(({ label, score }) => [label, score])),
      count(labels, "label", "labels"),
    ],
  },
  "token-classification": {
    label: "Text",
    example: "Ada Lovelace met Charles Babbage in London, long before the founding of IBM.",
    request: (inputs) =>
      predict({ inputs, parameters: { aggregation_strategy: byId("grouping").value } }),
    show: (entities, { inputs }) => [
      markedText(inputs, entities),
      count(entities, "entity", "entities"),
    ],
  },
};

export function open({ name, parameters }) {
  model = name;
  task = TASKS[parameters.task];
  byId("subject-label").textContent = task.label;
  byId("subject").value = task.example;
  byId("passages-label").textContent = task.listLabel ?? "";
  byId("passages").value = PASSAGES;
  byId("passages").parentElement.hidden = !task.listLabel;
  const findsEntities = parameters.task === "token-classification";
  byId("grouping").parentElement.hidden = !findsEntities;
  byId("truncate").parentElement.hidden = findsEntities;
  byId("encoded").replaceChildren();
}

export const amend = () => false;

export function request() {
  const { path, body } = task.request(byId("subject").value);
  if (byId("truncate").checked) body.truncate = true;
  return { path, body: JSON.stringify(body), streams: false };
}

export async function run({ path, body }, signal) {
  byId("encoded").replaceChildren();
  const started = performance.now();
  const response = await send(path, body, signal);
  const reply = await response.json();
  const elapsed = performance.now() - started;
  const [element, summary] = task.show(reply, JSON.parse(body));
  sayCuts({ truncated: reply.truncated || response.headers.has("X-Truncated") });
  byId("encoded").replaceChildren(element);
  byId("empty").hidden = true;
  return `${summary} · ${formatDuration(elapsed)}`;
}
