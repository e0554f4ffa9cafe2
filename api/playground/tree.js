// Draws a frame's tree: a column for each step, and in it a box for each hypothesis. The boxes
// keep the order of their parents, so that no branches cross.
import { byId, formatScore, svg } from "./dom.js";

const BOX_HEIGHT = 38;
const ROW_HEIGHT = 46;
const BOX_PADDING = 8;
const NARROWEST_BOX = 44;
const COLUMN_GAP = 26;
const MARGIN = 16;
const LONGEST_LABEL = 18;
const SMALLEST_SCALE = 0.75; // a finished tree that would need less to fit scrolls instead
const CONTROL_PICTURES = 0x2400;

const ruler = document.createElement("canvas").getContext("2d");

// What is on the page: {tree, isFinal, picture, columns, shapes, marks}.
let drawn = null;

function pictureOf(control) {
  return control === "\n" ? "↵" : String.fromCharCode(CONTROL_PICTURES + control.charCodeAt(0));
}

function labelOf({ parent, piece, id, ending }) {
  if (!piece) return ending === "eos_token" ? "end" : `#${id}`;
  const joinsWord = /^\p{Cased}/u.test(piece) && /\p{Cased}$/u.test(parent?.text ?? "");
  const characters = [...(piece.replace(/[\0-\x1f]/g, pictureOf).trim() || "␣")];
  if (characters.length > LONGEST_LABEL) return `…${characters.slice(-LONGEST_LABEL).join("")}`;
  return (joinsWord ? "‑" : "") + characters.join("");
}

function drawEdge(from, x, y) {
  const middle = (from.right + x) / 2;
  const d = `M${from.right} ${from.y}C${middle} ${from.y} ${middle} ${y} ${x} ${y}`;
  return svg("path", { d });
}

function drawNode(node, x, y, width) {
  const from = drawn.shapes.get(node.parent);
  const centre = x + width / 2;
  const group = svg(
    "g",
    { class: node.piece ? "node" : "node special" },
    svg("title", {}, `${node.text}\ntoken ${node.id}, score ${formatScore(node.score, 4)}`),
    ...(from ? [drawEdge(from, x, y)] : []),
    svg("rect", { x, y: y - BOX_HEIGHT / 2, width, height: BOX_HEIGHT, rx: 8 }),
    svg("text", { x: centre, y: y - 2, class: "token" }, labelOf(node)),
    svg("text", { x: centre, y: y + 12, class: "score" }, formatScore(node.score, 2)),
  );
  drawn.shapes.set(node, { group, y, right: x + width });
  return group;
}

function drawColumn(nodes) {
  const previous = drawn.columns.at(-1);
  const x = previous ? previous.right + COLUMN_GAP : MARGIN;
  const widest = Math.max(...nodes.map((node) => ruler.measureText(labelOf(node)).width));
  const width = Math.max(NARROWEST_BOX, Math.ceil(widest) + 2 * BOX_PADDING);
  const yOf = (row) => MARGIN + BOX_HEIGHT / 2 + row * ROW_HEIGHT;
  const parentY = (node) => drawn.shapes.get(node.parent)?.y ?? 0;
  const ordered = [...nodes].sort((a, b) => parentY(a) - parentY(b) || b.score - a.score);
  const boxes = ordered.map((node, row) => drawNode(node, x, yOf(row), width));
  const group = svg("g", { class: "column" }, ...boxes);
  const bottom = Math.max(previous?.bottom ?? 0, yOf(nodes.length - 1) + BOX_HEIGHT / 2);
  drawn.picture.append(group);
  drawn.columns.push({ group, right: x + width, bottom });
}

function startOver(tree, isFinal) {
  const picture = svg("svg", { class: isFinal ? "" : "growing" });
  drawn = { tree, isFinal, picture, columns: [], shapes: new Map(), marks: new Map() };
  byId("tree").replaceChildren(picture);
  const { fontSize, fontFamily } = getComputedStyle(picture);
  ruler.font = `600 ${fontSize} ${fontFamily}`;
}

// Sizes the picture, and scrolls to the frame's leader.
function fit({ columns, tips }) {
  const box = byId("tree");
  const width = (drawn.columns.at(-1)?.right ?? 0) + MARGIN;
  const height = (drawn.columns[columns - 1]?.bottom ?? 0) + MARGIN;
  const needed = Math.min(1, (box.clientWidth - 1) / width);
  const scale = drawn.isFinal && needed >= SMALLEST_SCALE ? needed : 1;
  // Each change of the view box lays out all the text again, so a growing tree has none.
  if (scale < 1) drawn.picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
  else drawn.picture.removeAttribute("viewBox");
  drawn.picture.setAttribute("width", width * scale);
  drawn.picture.setAttribute("height", height * scale);
  box.scrollLeft = (drawn.shapes.get(tips[0])?.right ?? 0) + MARGIN - box.clientWidth;
}

// Gives a class to the nodes that lead to `tips`, and takes it from the others.
function mark(name, tips) {
  const marked = new Set();
  for (const tip of tips)
    for (let node = tip; node && !marked.has(node); node = node.parent) marked.add(node);
  for (const node of [...(drawn.marks.get(name) ?? []), ...marked])
    drawn.shapes.get(node)?.group.classList.toggle(name, marked.has(node));
  drawn.marks.set(name, marked);
}

// Dims all but the way to a node; given none, it dims nothing.
export function trace(node) {
  mark("traced", [node]);
  drawn.picture.classList.toggle("tracing", Boolean(node));
}

// The results add nodes to columns that are drawn, so the last frame draws them all again.
export function draw(frame) {
  const isFinal = Boolean(frame.sequences);
  if (drawn?.tree !== frame.tree || (isFinal && !drawn.isFinal)) startOver(frame.tree, isFinal);
  while (drawn.columns.length < frame.columns) drawColumn(frame.tree.columns[drawn.columns.length]);
  drawn.columns.forEach(({ group }, i) => group.classList.toggle("later", i >= frame.columns));
  mark("live", frame.tips);
  mark("settled", [frame.settled]);
  trace(null);
  fit(frame);
}
