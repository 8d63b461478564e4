// Keeps the store up with the pool, and reconnects for ever.

import { entriesBefore, get, listen, Problem } from "./api.js";
import { change, now, store } from "./store.js";

const MOST_ENTRIES = 3000;
const LEADERLESS_SECONDS = 5; // Between looks at why no controller leads.
const RETRY_MS = 1500;
const DEAD_MS = 15_000; // A connection can die without saying so.

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let connection = new AbortController();
let refreshing = false;

export const reconnect = () => connection.abort();

export async function follow() {
  for (;;) {
    connection = new AbortController();
    try {
      await session(connection.signal);
    } catch (problem) {
      if (connection.signal.aborted) continue;
      const locked = problem.status === 401 ? { caller: null } : {};
      change({
        problem: problem instanceof Problem ? problem : new Problem(0, "the connection broke"),
        ...locked,
      });
    }
    await pause(RETRY_MS);
  }
}

async function session(signal) {
  change({ caller: await get("caller") });
  await refresh();
  const entries = await entriesBefore(Number.MAX_SAFE_INTEGER);
  change({ entries });
  const after = entries[0]?.position ?? store.live.status.position;
  let watchdog = setTimeout(reconnect, DEAD_MS);
  try {
    for await (const batch of listen({ after, brief: true }, signal)) {
      clearTimeout(watchdog);
      watchdog = setTimeout(reconnect, DEAD_MS);
      take(batch);
    }
    throw new Problem(0, "the server ended the connection");
  } finally {
    clearTimeout(watchdog);
  }
}

function take(batch) {
  const of = (name) => batch.filter((each) => each.name === name).map((each) => each.data);
  const [fresh, pulse, [ending]] = [of("entry"), of("pulse").at(-1), of("error")];
  if (ending) throw new Problem(503, ending.error.message);
  if (fresh.length)
    change({ entries: [...fresh.reverse(), ...store.entries].slice(0, MOST_ENTRIES) });
  if (!pulse) return;
  change({ pulse: { ...pulse, heard: performance.now() } });
  const current = pulse.position === store.live.status.position;
  if (current) change({ fetched: now(), problem: null });
  if (!current || (!pulse.leading && now() - store.live.asked > LEADERLESS_SECONDS)) catchUp();
}

async function refresh() {
  const asked = now();
  const [status, { plans }] = await Promise.all([get("status"), get("plans")]);
  // This one goes in the banner: it comes and goes with no change of position.
  const leaderless = status.alerts.find((alert) => alert.code === "no-leader");
  status.alerts = status.alerts.filter((alert) => alert !== leaderless);
  change({
    live: { status, plans, leaderless, asked },
    fetched: store.pulse && asked,
    problem: null,
  });
}

/** One fetch at a time, with a rest as long as the fetch, so that a large pool stays usable. */
async function catchUp() {
  if (refreshing) return;
  refreshing = true;
  const began = performance.now();
  await refresh().catch((problem) => change({ problem }));
  await pause(performance.now() - began);
  refreshing = false;
}
