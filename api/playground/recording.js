// The events of one stream, as frames that can be shown in any order.

const keyOf = (ids) => ids.join();

// What a token added to its parent's text. It may also change the end of that text, as when it
// completes a character.
function addedText(before, after) {
  const [old, fresh] = [[...before], [...after]];
  const differs = fresh.findIndex((character, i) => character !== old[i]);
  return differs < 0 ? "" : fresh.slice(differs).join("");
}

// The hypotheses of one search. Each is a node: {parent, column, piece, text, id, score, ending}.
class Tree {
  columns = []; // the nodes of each step
  #nodes = new Map();

  find(ids) {
    return this.#nodes.get(keyOf(ids));
  }

  continues(sequence) {
    return this.#nodes.has(keyOf(sequence.token_ids.slice(0, -1)));
  }

  add({ token_ids: ids, text, score, finish_reason: ending }) {
    if (this.find(ids)) return this.find(ids);
    const parent = this.find(ids.slice(0, -1));
    const column = parent ? parent.column + 1 : 0;
    const piece = addedText(parent?.text ?? "", text);
    const node = { parent, column, piece, text, id: ids.at(-1), score: Number(score), ending };
    this.#nodes.set(keyOf(ids), node);
    (this.columns[column] ??= []).push(node);
    return node;
  }
}

// A frame has the `text` that is settled and the `draft` that would follow it; a `tree` with the
// last `settled` node, the `tips` that are in the running and the number of `columns` so far; and,
// in the last one, `sequences`.
export class Recording {
  frames = [];
  #hasText;
  #tree = new Tree();
  #ids = [];
  #text = "";

  constructor(hasText) {
    this.#hasText = hasText;
  }

  add(event) {
    this.#ids.push(...event.token_ids);
    this.#text += event.text_output;
    const settled = this.#readable({ token_ids: this.#ids, text: this.#text });
    const beams = (event.beams ?? []).map((beam) => this.#readable(beam));
    const leader = beams.find((beam) => beam.text.startsWith(settled.text));
    const sequences = event.sequences?.map((sequence) => this.#readable(sequence));
    const tips = sequences ? this.#addResults(sequences) : this.#addBeams(beams);
    this.frames.push({
      text: settled.text,
      draft: leader?.text.slice(settled.text.length) ?? "",
      tree: this.#tree,
      settled: this.#tree.find(this.#ids) ?? this.frames.at(-1)?.settled,
      tips,
      columns: this.#tree.columns.length,
      sequences,
    });
  }

  #readable(sequence) {
    return this.#hasText ? sequence : { ...sequence, text: sequence.token_ids.join(" ") };
  }

  // Beams that do not go on from the last ones are of another search, such as the next sentence's.
  #addBeams(beams) {
    const last = this.frames.at(-1)?.tips ?? [];
    if (beams.length === 0) return last;
    const parent = this.#tree.find(beams[0].token_ids.slice(0, -1));
    if (!last.includes(parent)) this.#tree = new Tree();
    return beams.map((beam) => this.#tree.add(beam));
  }

  // A result has no node when it is in no one tree, as a document is not.
  #addResults(sequences) {
    for (const sequence of sequences) {
      const fits = sequence.token_ids.length === 1 || this.#tree.continues(sequence);
      sequence.node = fits ? this.#tree.add(sequence) : undefined;
    }
    return sequences.map((sequence) => sequence.node).filter(Boolean);
  }
}
