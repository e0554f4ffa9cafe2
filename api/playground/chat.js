// The view that holds a conversation with a model that has a chat template.
import { byId, formatDuration, html, sayCuts } from "./dom.js";
import { readEvents, send } from "./server.js";

let model = "";
let history = []; // the turns that were answered

function show({ role, content }) {
  const text = html("p", { dir: "auto" }, content);
  const speaker = html("strong", {}, role === "user" ? "You" : model);
  byId("conversation").append(html("li", { class: role }, speaker, text));
  return text;
}

function restart(messages) {
  history = messages;
  byId("conversation").replaceChildren();
  history.forEach(show);
}

export function open(metadata) {
  model = metadata.name;
  restart([]);
}

export const amend = () => false;

export function request() {
  const system = byId("system").value.trim();
  const beams = byId("chat-beams").valueAsNumber;
  const body = {
    model,
    messages: [
      ...(system ? [{ role: "system", content: system }] : []),
      ...history,
      { role: "user", content: byId("message").value },
    ],
    ...(beams > 1 && { num_beams: beams }),
    truncate: true,
    stream: true,
    stream_options: { include_usage: true },
  };
  return { path: "v1/chat/completions", body: JSON.stringify(body), streams: true };
}

// A reply that is stopped stays as far as it came; a message that gets none goes back to its field.
export async function run({ path, body }, signal) {
  const question = JSON.parse(body).messages.at(-1);
  if (!question.content.trim()) throw new Error("Type a message first.");
  const started = performance.now();
  const response = await send(path, body, signal);
  const reply = { role: "assistant", content: "" };
  const turns = history;
  turns.push(question, reply);
  show(question);
  const text = show(reply);
  byId("message").value = "";
  let summary = "";
  try {
    for await (const { choices: [choice], truncated, usage } of readEvents(response)) {
      text.textContent = reply.content += choice?.delta.content ?? "";
      byId("conversation").scrollTop = byId("conversation").scrollHeight;
      if (choice?.finish_reason)
        sayCuts({ truncated, reachedLimit: choice.finish_reason === "length" });
      if (usage) summary = `${usage.completion_tokens} tokens`;
    }
  } finally {
    if (!summary && !reply.content && history === turns) {
      restart(turns.filter((message) => message !== question && message !== reply));
      byId("message").value ||= question.content;
    }
  }
  return `${summary} · ${formatDuration(performance.now() - started)}`;
}

byId("new-chat").addEventListener("click", () => {
  if (!byId("stop").hidden) byId("stop").click();
  restart([]);
  byId("message").dispatchEvent(new Event("input", { bubbles: true }));
  byId("message").focus();
});
byId("message").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey) return;
  if (event.isComposing) return;
  event.preventDefault();
  byId("request").requestSubmit();
});
