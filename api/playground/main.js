// Picks a model or translation, and runs the request of its view. A view has:
//   open(metadata)        prepares the form, perhaps for a model
//   request()             gives {path, body, streams} for the form as it stands, or throws
//   run(request, signal)  sends it, shows the answer and gives a line that sums it up
//   amend(error)          after a 400, changes what the page itself filled in; gives whether it did
//   close()               if it has one, lets go of what it holds
import * as chat from "./chat.js";
import { byId, html, say } from "./dom.js";
import * as encoder from "./encoder.js";
import * as generation from "./generation.js";
import { BadRequest, KeyRefused, curlCommand, modelPath, send, useKey } from "./server.js";
import * as speech from "./speech.js";
import * as tensors from "./tensors.js";
import * as translation from "./translation.js";

const VIEWS = { chat, encoder, generation, speech, tensors, translation };
const LONGEST_PASTED_BODY = 20000;
const POLL_MILLISECONDS = 1000;

let models = new Map(); // from a name to its entry in the repository's index
let view = null;
let wantsTranslation = new URLSearchParams(location.search).get("view") === "translate";
let running = null; // the AbortController of the latest run

function report(error) {
  say("error", error.message);
  if (error instanceof KeyRefused) {
    byId("key-form").hidden = false;
    byId("key").select();
  }
}

function showView(name) {
  view?.close?.();
  view = VIEWS[name];
  running?.abort();
  running = null;
  for (const part of document.querySelectorAll("[data-view]")) {
    part.hidden = part.dataset.view !== name;
    // A hidden field that is wrong would keep the form from being sent.
    for (const field of part.querySelectorAll("input")) field.disabled = part.hidden;
  }
  for (const id of ["request", "answer", "command", "empty"]) byId(id).hidden = !view;
  for (const id of ["search", "tensors", "stop", "error", "cuts"]) byId(id).hidden = true;
  byId("status").textContent = "";
  const translates = view === translation;
  byId("answer-title").textContent = translates ? "Warnings" : "Output";
  byId("model").parentElement.hidden = translates;
  if (translates || !view) byId("converses").parentElement.hidden = true;
  byId("model-tab").ariaPressed = !translates;
  byId("translation-tab").ariaPressed = translates;
}

function showCommand() {
  let isLong = false;
  try {
    const request = view.request();
    isLong = request.body.length > LONGEST_PASTED_BODY;
    byId("curl").textContent = curlCommand(request, isLong ? "@request.json" : request.body);
  } catch (error) {
    byId("curl").textContent = `# ${error.message.replaceAll("\n", " ")}`;
  }
  byId("download").hidden = !isLong;
  byId("copy").textContent = "Copy";
}

const translationIsDue = () => wantsTranslation && !byId("tabs").hidden;

function viewOf({ task, family, chat: hasTemplate }, inputs) {
  if (hasTemplate && byId("converses").checked) return "chat";
  if (task === "automatic-speech-recognition") return "speech";
  if (task) return inputs.some(({ name }) => name === "text_input") ? "encoder" : "tensors";
  return family ? "generation" : "tensors";
}

async function openModel() {
  const name = byId("model").value;
  const { state, reason } = models.get(name);
  const notices = {
    LOADING: `${name} is loading…`,
    UNAVAILABLE: `${name} is unavailable: ${reason}`,
  };
  say("notice", notices[state]);
  if (state !== "READY") return showView(null);

  const metadata = await (await send(modelPath(name))).json();
  if (name !== byId("model").value || translationIsDue()) return;
  showView(viewOf(metadata.parameters, metadata.inputs));
  byId("converses").parentElement.hidden = !metadata.parameters.chat;
  view.open(metadata);
  showCommand();
  if (document.activeElement === document.body)
    byId("request").querySelector("[data-view]:not([hidden]) textarea")?.focus();
}

function openTranslation() {
  if (view === translation) return;
  say("notice", "");
  showView("translation");
  view.open();
  showCommand();
  byId("original").focus();
}

function chooseTab(translates) {
  wantsTranslation = translates;
  const query = translates ? { view: "translate" } : { model: byId("model").value };
  history.replaceState(null, "", `?${new URLSearchParams(query)}`);
  if (translates) openTranslation();
  else openModel().catch(report);
}

function offerModels() {
  const select = byId("model");
  const names = [...models.keys()];
  const chosen = new URLSearchParams(location.search).get("model");
  const usable = names.find((name) => models.get(name).state !== "UNAVAILABLE");
  select.replaceChildren(...names.map((name) => html("option", { value: name }, name)));
  select.value = models.has(chosen) ? chosen : (usable ?? names[0]);
  select.disabled = false;
}

// Asks again each second while some model is loading.
async function listModels() {
  const index = await (await send("v2/repository/index", "{}")).json();
  byId("key-form").hidden = true;
  if (index.length === 0) return say("notice", "This server has no models.");

  const before = models;
  models = new Map();
  for (const entry of index)
    if (models.get(entry.name)?.state !== "READY") models.set(entry.name, entry);
  if (`${[...models.keys()]}` !== `${[...before.keys()]}`) offerModels();
  if (index.some((entry) => entry.state === "LOADING"))
    setTimeout(() => listModels().catch(report), POLL_MILLISECONDS);
  byId("tabs").hidden = !(await translation.findLanguages());
  const name = byId("model").value;
  if (translationIsDue()) openTranslation();
  else if (models.get(name).state !== before.get(name)?.state) await openModel();
}

// A model's metadata does not tell all that it needs, so the page's guesses may take a few tries.
async function runAmending(signal) {
  for (;;) {
    try {
      return await view.run(view.request(), signal);
    } catch (error) {
      const isAmended = error instanceof BadRequest && !signal.aborted && view.amend(error);
      showCommand();
      if (!isAmended) throw error;
    }
  }
}

async function run() {
  running?.abort();
  const mine = (running = new AbortController());
  say("error", "");
  say("cuts", "");
  byId("status").textContent = "Running…";
  byId("stop").hidden = false;
  let summary = "";
  try {
    summary = await runAmending(mine.signal);
  } catch (error) {
    if (mine.signal.aborted) summary = "Stopped";
    else report(error);
  }
  if (running !== mine) return;
  byId("status").textContent = summary;
  if (document.activeElement === byId("stop")) byId("run").focus();
  byId("stop").hidden = true;
}

// A page that came over plain HTTP from another machine has no clipboard.
async function copyCommand() {
  try {
    await navigator.clipboard.writeText(byId("curl").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(byId("curl"));
    byId("copy").textContent = "Selected";
  }
}

function downloadRequest() {
  const href = URL.createObjectURL(new Blob([view.request().body], { type: "application/json" }));
  html("a", { href, download: "request.json" }).click();
  URL.revokeObjectURL(href);
}

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value.trim());
  say("error", "");
  byId("key").blur();
  listModels().catch(report);
});
byId("model").addEventListener("change", () => chooseTab(false));
byId("converses").addEventListener("change", () => chooseTab(false));
byId("model-tab").addEventListener("click", () => chooseTab(false));
byId("translation-tab").addEventListener("click", () => chooseTab(true));
byId("request").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
byId("request").addEventListener("input", showCommand);
byId("stop").addEventListener("click", () => running.abort());
byId("copy").addEventListener("click", copyCommand);
byId("download").addEventListener("click", downloadRequest);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") running?.abort();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && view) {
    event.preventDefault();
    byId("request").requestSubmit();
  }
});

listModels().catch(report);
