// Text reaches the page only as text nodes and attribute values, never as markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Shows an element with this text, or hides it when there is none.
export function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

// Tells, above the output, why it may not be the whole answer.
export function sayCuts({ truncated, reachedLimit, warnings = [] }) {
  const cuts = [
    truncated && "The input was too long, so the model read only a part of it.",
    reachedLimit && "The output was cut: it reached a length limit before its end.",
    ...[warnings].flat().map((warning) => `Warning: ${warning}.`),
  ];
  say("cuts", cuts.filter(Boolean).join(" "));
}

export function formatDuration(milliseconds) {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`;
}

export function formatScore(score, digits) {
  return Number(score).toFixed(digits).replace("-", "−");
}
