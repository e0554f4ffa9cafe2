// Requests to the server. Paths are relative, so that the page works under a proxy's prefix.

let apiKey = "";

export function useKey(key) {
  apiKey = key;
}

export class KeyRefused extends Error {
  constructor() {
    super(apiKey ? "The server refused this API key." : "");
  }
}

export class BadRequest extends Error {}

export const modelPath = (name) => `v2/models/${encodeURIComponent(name)}`;

// OpenAI's routes put it in an object.
const messageOf = ({ error }) => error?.message ?? error;

// A GET, or a POST of `body`. Gives the response only when it is a success.
export async function send(path, body, signal) {
  const headers = new Headers(apiKey ? { Authorization: `Bearer ${apiKey}` } : {});
  headers.set("X-Requested-With", "fetch"); // shows our origin to a server behind any proxy
  const method = body === undefined ? "GET" : "POST";
  const response = await fetch(path, { method, headers, body, signal }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new KeyRefused();
  const reply = await response.json().catch(() => ({}));
  const Failure = response.status === 400 ? BadRequest : Error;
  throw new Failure(messageOf(reply) ?? `The server answered with status ${response.status}.`);
}

export async function* readEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data: {"))) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(messageOf(event));
      yield event;
    }
  }
}

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// After -F, curl gives a meaning to some characters of a value.
function formOption([name, value]) {
  if (value instanceof File) return `-F ${shellWord(`${name}=@${JSON.stringify(value.name)}`)}`;
  return `${/^[\w.-]+$/.test(value) ? "-F" : "--form-string"} ${shellWord(`${name}=${value}`)}`;
}

// The key stays out of the command, which people paste into all sorts of places.
export function curlCommand({ path, streams }, data) {
  const url = new URL(path, document.baseURI).href;
  return [
    `curl ${streams ? "-N " : ""}${/^[\w:/.%-]+$/.test(url) ? url : shellWord(url)}`,
    ...(apiKey ? ['-H "Authorization: Bearer $BEAMD_API_KEY"'] : []),
    ...(data instanceof FormData ? [...data].map(formOption) : [`-d ${shellWord(data)}`]),
  ].join(" \\\n  ");
}
