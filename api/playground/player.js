// Shows a recording's frames. A search is often over before an eye could follow it, so by default
// they are shown more slowly than they come.
import { byId, formatScore, html } from "./dom.js";
import * as tree from "./tree.js";

const SLOWEST_FRAME_MILLISECONDS = 140;
const QUICKEST_FRAME_MILLISECONDS = 50;
const LONGEST_PLAY_MILLISECONDS = 3000;
const ENDINGS = { length: "cut at the token limit", stop_sequence: "ended by a stop string" };

let recording = null;
let shown = -1;
let isPaused = false;
let timer = null;
let onRest = () => {};

// A text, with a mark on the stretch of words in which it differs from the best one.
function withDifference(text, best) {
  const [ours, theirs] = [text, best].map((each) => each.split(/(\s+)/));
  const most = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && ours[head] === theirs[head]) head++;
  while (head + tail < most && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const part = (start, end) => ours.slice(start, end).join("");
  const end = ours.length - tail;
  return head < end ? [part(0, head), html("mark", {}, part(head, end)), part(end)] : [text];
}

function sequenceRow(sequence, best) {
  const share = html("span", { class: "share", "aria-hidden": true });
  share.style.setProperty("--share", Math.exp(sequence.score - best.score));
  const ending = ENDINGS[sequence.finish_reason];
  const row = html(
    "li",
    { tabindex: 0 },
    html("span", { class: "sequence", dir: "auto" }, ...withDifference(sequence.text, best.text)),
    html("span", { class: "hint" }, ending ?? ""),
    share,
    html("span", { class: "score" }, formatScore(sequence.score, 3)),
  );
  for (const type of ["pointerenter", "focus"])
    row.addEventListener(type, () => tree.trace(sequence.node));
  for (const type of ["pointerleave", "blur"])
    row.addEventListener(type, () => tree.trace(null));
  return row;
}

function show(index) {
  const frame = recording.frames[(shown = index)];
  const sequences = frame.sequences ?? [];
  byId("empty").hidden = true;
  byId("search").hidden = false;
  byId("settled").textContent = frame.text;
  byId("draft").textContent = frame.draft;
  byId("text").classList.toggle("growing", !frame.sequences);
  byId("text").scrollTop = byId("text").scrollHeight;
  byId("sequences").replaceChildren(...sequences.map((each) => sequenceRow(each, sequences[0])));
  byId("step").value = index;
  tree.draw(frame);
}

function pause() {
  clearTimeout(timer);
  timer = null;
  isPaused = true;
  onRest();
}

// Drawing has a top rate, so that it leaves the CPU to the server. Frames are skipped to keep time.
function play(elapsed = 0) {
  const count = recording.frames.length;
  timer = null;
  if (shown + 1 >= count) return onRest();
  const isSlow = byId("slow").checked;
  const pace = isSlow ? Math.min(SLOWEST_FRAME_MILLISECONDS, LONGEST_PLAY_MILLISECONDS / count) : 0;
  const due = isSlow ? Math.max(1, Math.round(elapsed / pace)) : count;
  const started = performance.now();
  show(Math.min(shown + due, count - 1));
  const delay = Math.max(pace, QUICKEST_FRAME_MILLISECONDS);
  timer = setTimeout(() => play(performance.now() - started), delay);
}

// Plays on, if there are frames that have not been shown.
export function advance() {
  byId("step").max = recording.frames.length - 1;
  if (!isPaused && timer === null) play();
}

function rewind() {
  clearTimeout(timer);
  timer = null;
  shown = -1;
  isPaused = false;
}

export function load(next, signal) {
  recording = next;
  rewind();
  signal.addEventListener("abort", pause);
}

// Resolves once the frames that there are have been shown, or playing is paused.
export function finished() {
  return new Promise((resolve) => {
    onRest = resolve;
    if (timer === null) resolve();
  });
}

byId("slow").checked = !matchMedia("(prefers-reduced-motion: reduce)").matches;
byId("replay").addEventListener("click", () => {
  byId("slow").checked = true;
  rewind();
  advance();
});
byId("step").addEventListener("input", () => {
  if (recording.frames.length === 0) return;
  pause();
  show(Math.min(Number(byId("step").value), recording.frames.length - 1));
  isPaused = shown + 1 < recording.frames.length;
});
