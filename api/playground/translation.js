// The view that translates: a document in one pane, and its translation in the other.
import { byId, formatDuration, html } from "./dom.js";
import { send } from "./server.js";

let languages = []; // as /languages lists them

function offer(id, entries, usual) {
  const select = byId(id);
  const wanted = [select.value, usual].find((code) => entries.some((each) => each.code === code));
  select.replaceChildren(...entries.map(({ code, name }) => html("option", { value: code }, name)));
  if (wanted) select.value = wanted;
}

function offerTargets() {
  const { targets } = languages.find(({ code }) => code === byId("from").value);
  const entries = languages.filter(({ code }) => targets.includes(code));
  offer("to", entries, "de");
}

// Gives whether the server translates at all.
export async function findLanguages() {
  languages = await (await send("languages")).json();
  languages.sort((a, b) => a.name.localeCompare(b.name));
  if (languages.length === 0) return false;
  const sources = languages.filter(({ targets }) => targets.length > 0);
  offer("from", sources, "en");
  offerTargets();
  return true;
}

function showResult(text, warnings) {
  byId("translated").value = text;
  byId("warnings").replaceChildren(...warnings.map(describeWarning));
}

function describeWarning({ line, reason, text }) {
  const head = html("strong", {}, `Line ${line}: ${reason}`);
  return html("li", {}, head, html("p", { dir: "auto" }, text));
}

export function open() {
  showResult("", []);
}

export const amend = () => false;

export function request() {
  const body = {
    q: byId("original").value,
    source: byId("from").value,
    target: byId("to").value,
    format: byId("format").value,
  };
  return { path: "translate", body: JSON.stringify(body), streams: false };
}

export async function run({ path, body }, signal) {
  showResult("", []);
  const started = performance.now();
  const { translatedText, warnings = [] } = await (await send(path, body, signal)).json();
  byId("translated").lang = JSON.parse(body).target;
  showResult(translatedText, warnings);
  byId("empty").hidden = warnings.length > 0;
  const count = `${warnings.length || "No"} warning${warnings.length === 1 ? "" : "s"}`;
  return `${count} · ${formatDuration(performance.now() - started)}`;
}

byId("from").addEventListener("input", offerTargets);
