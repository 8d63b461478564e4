// Keeps the store up with the pool, and reconnects for ever.

import { entriesBefore, get, listen } from "./api.js";
import { change, now, store } from "./store.js";

const MOST_ENTRIES = 3000;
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
        problem: "status" in problem ? problem : new Error("the connection broke"),
        ...locked,
      });
    }
    await pause(RETRY_MS);
  }
}

async function session(signal) {
  change({ caller: await get("caller") });
  const entries = await entriesBefore(Number.MAX_SAFE_INTEGER);
  change({ entries });
  await refresh();
  let watchdog = setTimeout(reconnect, DEAD_MS);
  try {
    for await (const batch of listen({ after: entries[0]?.position ?? 0, brief: true }, signal)) {
      clearTimeout(watchdog);
      watchdog = setTimeout(reconnect, DEAD_MS);
      take(batch);
    }
  } finally {
    clearTimeout(watchdog);
  }
}

function take(batch) {
  const of = (name) => batch.filter((each) => each.name === name).map((each) => each.data);
  const [fresh, pulse, [ending]] = [of("entry"), of("pulse").at(-1), of("error")];
  if (ending) throw Object.assign(new Error(ending.error.message), { status: 503 });
  if (fresh.length)
    change({ entries: [...fresh.reverse(), ...store.entries].slice(0, MOST_ENTRIES) });
  if (!pulse) return;
  change({ pulse: { ...pulse, heard: performance.now() } });
  if (pulse.position === store.live.status.position) change({ fetched: now(), problem: null });
  else catchUp();
}

async function refresh() {
  const asked = now();
  const [status, { plans }] = await Promise.all([get("status"), get("plans")]);
  // The banner says this one, from the pulse: it comes and goes with no change of position.
  status.alerts = status.alerts.filter((alert) => alert.code !== "no-leader");
  change({ live: { status, plans }, fetched: store.pulse && asked, problem: null });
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
