// Talking to `reberth serve`. The token lasts as long as the tab.

const TOKEN = "reberth.token";
const PATIENCE_MS = 60_000;

export class Problem extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export function keepToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

async function request(path, query, { headers = {}, ...options } = {}) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const url = `v1/${path}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { headers, signal, ...options }).catch(() => {
    throw new Problem(0, "the server does not answer");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Problem(response.status, body?.error?.message ?? `HTTP status ${response.status}`);
}

export const get = async (path, query = {}) => (await request(path, query)).json();

/** A page of the log, newest first. */
export async function entriesBefore(before) {
  return (await get("log", { before, last: 300, brief: true })).entries.reverse();
}

/** Post one command. The answer is the controller's outcome, or null if it has none yet. */
export async function post(command) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(command) };
  const receipt = await (await request("events", { wait: 20 }, options)).json();
  return receipt.outcomes[0] ?? null;
}

/** Batches of server-sent events. `EventSource` would not carry the token. */
export async function* listen(query, signal) {
  const response = await request("stream", query, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    yield blocks.map((block) => {
      const field = (name) => block.split("\n").find((line) => line.startsWith(`${name}: `));
      return { name: field("event").slice(7), data: JSON.parse(field("data").slice(6)) };
    });
  }
}
