// The view of a model that transcribes: a file or the microphone in, timed segments out.
import { byId, formatDuration, html, say, sayCuts } from "./dom.js";
import { readEvents, send } from "./server.js";

let model = "";
let recorder = null; // while the microphone is on

const chosenFile = () => byId("sound-file").files[0];
const capitalised = (name) => name.replace(/\b./g, (letter) => letter.toUpperCase());

function formatTime(seconds) {
  const time = new Date(1000 * seconds).toISOString().slice(11, 19);
  return time.replace(/^(00:)?0?/, "");
}

function showTranscript(...rows) {
  byId("segments").replaceChildren(...rows);
  byId("unsegmented").textContent = "";
}

function loadPlayer() {
  const player = byId("sound");
  player.pause();
  URL.revokeObjectURL(player.src);
  player.hidden = !chosenFile();
  if (chosenFile()) player.src = URL.createObjectURL(chosenFile());
  showTranscript();
}

function segmentRow({ start, text }) {
  const button = html("button", { type: "button", title: "Play from here" }, formatTime(start));
  button.addEventListener("click", () => {
    byId("sound").currentTime = start;
    byId("sound").play().catch(() => say("error", "This browser cannot play the file."));
  });
  return html("li", {}, button, html("span", { dir: "auto" }, text.trim()));
}

function useRecording(blob) {
  const files = new DataTransfer();
  files.items.add(new File([blob], `microphone.${blob.type.match(/\/(\w+)/)?.[1] ?? "webm"}`));
  byId("sound-file").files = files.files;
  byId("sound-file").dispatchEvent(new Event("input", { bubbles: true }));
  byId("request").requestSubmit();
}

function showRecorder() {
  byId("record").ariaPressed = Boolean(recorder);
  byId("record").textContent = recorder ? "Finish and transcribe" : "Use the microphone";
}

function stopRecording() {
  recorder?.stop();
  recorder?.stream.getTracks().forEach((track) => track.stop());
  recorder = null;
  showRecorder();
}

async function startRecording() {
  if (!navigator.mediaDevices)
    throw new Error("browsers lend it only to pages from localhost or over HTTPS");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  recorder = new MediaRecorder(stream);
  recorder.ondataavailable = ({ data }) => useRecording(data);
  recorder.onstop = ({ target }) => target === recorder && stopRecording();
  recorder.start();
  showRecorder();
  if (!model) close(); // the view was left while the browser asked
}

export function open({ name }) {
  model = name;
  loadPlayer();
}

export function close() {
  model = "";
  if (recorder) recorder.ondataavailable = null;
  stopRecording();
  byId("sound").pause();
}

export const amend = () => false;

export function request() {
  if (!chosenFile()) throw new Error("Choose a recording, or use the microphone.");
  const fields = {
    file: chosenFile(),
    model,
    language: byId("sound-language").value.trim(),
    prompt: byId("sound-prompt").value.trim(),
    response_format: "verbose_json",
    stream: "true",
  };
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) body.set(name, value);
  const path = `v1/audio/${byId("to-english").checked ? "translations" : "transcriptions"}`;
  return { path, body, streams: true };
}

export async function run({ path, body }, signal) {
  showTranscript();
  const started = performance.now();
  let unsegmented = ""; // a segment comes only after all its text
  for await (const event of readEvents(await send(path, body, signal))) {
    byId("empty").hidden = true;
    if (event.type === "transcript.text.done") {
      showTranscript(...event.segments.map(segmentRow));
      sayCuts({ warnings: event.warnings });
      const heard = event.segments.length > 0 ? `of ${capitalised(event.language)}` : "with no speech";
      const elapsed = formatDuration(performance.now() - started);
      return `${formatTime(event.duration)} ${heard} · ${elapsed}`;
    }
    unsegmented += event.delta;
    for (const segment of event.segments ?? []) {
      byId("segments").append(segmentRow(segment));
      unsegmented = unsegmented.trimStart().slice(segment.text.trimStart().length);
    }
    byId("unsegmented").textContent = unsegmented;
  }
  throw new Error("The connection closed before the transcript was whole.");
}

byId("sound-file").addEventListener("input", loadPlayer);
byId("record").addEventListener("click", async () => {
  if (recorder) return stopRecording();
  say("error", "");
  byId("record").disabled = true;
  await startRecording().catch(({ message }) => say("error", `No microphone: ${message}.`));
  byId("record").disabled = false;
});
