// Requests that a tensor model is likely to accept, from the names and shapes of its inputs.

const MOST_WRITTEN_ELEMENTS = 64;
const MOST_EXAMPLE_ELEMENTS = 4 * 1024 * 1024;
const SAMPLE_RATE = /^(sr|sampl(e|ing)_?rate)$/i;
const SAMPLES_A_SECOND = 16000;
const AUDIO_SIZES = [512, SAMPLES_A_SECOND]; // the usual window, and a second
const SIZES = [1, 32, 224, ...AUDIO_SIZES];

export const countOf = (shape) => shape.reduce((count, size) => count * size, 1);
export const listOf = (items) => `[${items.join(", ")}]`;

function exampleValue({ name, datatype }) {
  if (SAMPLE_RATE.test(name)) return SAMPLES_A_SECOND;
  if (name === "token_type_ids") return 0; // some models have only one type
  return { BOOL: true, BYTES: "1" }[datatype] ?? 1;
}

// Where a model has a batch, it is each input's first free axis, and stays at 1.
function withFreeSize(inputs, freeSize) {
  const hasBatch = inputs.some(({ shape }) => shape[0] < 0);
  return inputs.map((input) => {
    const batchAxis = hasBatch ? input.shape.indexOf(-1) : -1;
    const settle = (size, axis) => (size >= 0 ? size : axis === batchAxis ? 1 : freeSize);
    return { ...input, shape: input.shape.map(settle) };
  });
}

function formatInput(input) {
  const { name, datatype, shape } = input;
  const value = JSON.stringify(exampleValue(input));
  const values =
    countOf(shape) > MOST_WRITTEN_ELEMENTS
      ? `"fill": ${value}`
      : `"data": ${listOf(Array(countOf(shape)).fill(value))}`;
  const head = `"name": ${JSON.stringify(name)}, "datatype": "${datatype}"`;
  return `  {${head}, "shape": ${listOf(shape)}, ${values}}`;
}

// The bodies to try, smallest first. A convolution, for one, refuses an axis that is too short.
export function exampleBodies(inputs) {
  const sizes = inputs.some(({ name }) => SAMPLE_RATE.test(name)) ? AUDIO_SIZES : SIZES;
  const isSmall = (settled) => settled.every(({ shape }) => countOf(shape) <= MOST_EXAMPLE_ELEMENTS);
  const bodies = sizes
    .map((size) => withFreeSize(inputs, size))
    .filter((settled, i) => i === 0 || isSmall(settled))
    .map((settled) => `{"inputs": [\n${settled.map(formatInput).join(",\n")}\n]}`);
  return [...new Set(bodies)];
}
