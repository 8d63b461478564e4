// Talking to `reberth serve`. The token lasts as long as the tab.

const TOKEN = "reberth.token";
const PATIENCE_MS = 120_000;

export class Problem extends Error {
  constructor(status, message, code = "") {
    super(message);
    Object.assign(this, { status, code });
  }
}

export const token = () => sessionStorage.getItem(TOKEN);

export function keepToken(secret) {
  if (secret) sessionStorage.setItem(TOKEN, secret);
  else sessionStorage.removeItem(TOKEN);
}

/** An array repeats its key, and an empty value is left out. */
export function queryOf(params) {
  const pairs = Object.entries(params).flatMap(([key, all]) => [all].flat().map((v) => [key, v]));
  return String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
}

export async function request(path, params = {}, { secret = token(), ...options } = {}) {
  if (secret && !/^[!-~]+$/.test(secret)) throw new Problem(401, "that is not a token");
  const headers = secret ? { Authorization: `Bearer ${secret}` } : {};
  if (options.body) headers["Content-Type"] = "application/json";
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(`v1/${path}?${queryOf(params)}`, {
    headers,
    signal,
    ...options,
  }).catch(() => {
    throw new Problem(0, "the server does not answer");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Problem(
    response.status,
    error?.message ?? `HTTP status ${response.status}`,
    error?.code,
  );
}

export const get = async (...asked) => (await request(...asked)).json();

export const newId = () =>
  `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;

/** Store a command. One that is stored twice under one id counts once. */
export const post = (command) =>
  request("events", {}, { method: "POST", body: JSON.stringify(command) });

/** The controller's answer to a stored command, however long it takes. */
export async function outcomeOf(id, signal) {
  for (;;) {
    try {
      return await get("outcome", { id, wait: 20 }, signal && { signal });
    } catch (problem) {
      if (problem.code !== "no-outcome") throw problem;
    }
  }
}

export async function ask(command, signal) {
  const id = newId();
  await post({ ...command, id });
  return outcomeOf(id, signal);
}

/** Batches of server-sent events. `EventSource` would not carry the token. */
export async function* listen(params, signal) {
  const response = await request("stream", params, { signal });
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

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
