// Keeps the live pool up with the log, and reconnects for ever.

import { get, listen, pause, Problem } from "./api.js";
import { Pool } from "./pool.js";
import { change, store } from "./store.js";

const RETRY_MS = 1500;
const DEAD_MS = 15_000; // A connection can die without saying so.

let connection = new AbortController();

export const reconnect = () => connection.abort();
export const isUnled = (pool) => pool.alerts.some((alert) => alert.code === "no-leader");

export async function follow() {
  for (;;) {
    connection = new AbortController();
    const { signal } = connection;
    try {
      await session(signal);
    } catch (error) {
      if (signal.aborted && !(signal.reason instanceof Problem)) continue;
      const cause = signal.aborted ? signal.reason : error;
      const problem = cause instanceof Problem ? cause : new Problem(0, "the connection broke");
      change({ problem, ...([401, 403].includes(problem.status) && { caller: null, live: null }) });
    }
    connection.abort();
    await pause(RETRY_MS);
  }
}

async function session(signal) {
  const [caller, status] = await Promise.all(
    ["caller", "status"].map((path) => get(path, {}, { signal })),
  );
  const pulse = { leading: !isUnled(status), vitals: status.vitals };
  change({ caller, pulse, live: new Pool(status), heard: Date.now() / 1000, problem: null });

  const catchUp = oneAtATime(() => fetchChanges(signal));
  const giveUp = () => connection.abort(new Problem(0, "the server has gone silent"));
  let watchdog = setTimeout(giveUp, DEAD_MS);
  catchUp(); // So that the server is ready before the first change comes.
  try {
    for await (const batch of listen({ after: status.position, brief: true }, signal)) {
      clearTimeout(watchdog);
      watchdog = setTimeout(giveUp, DEAD_MS);
      if (isBehind(batch)) catchUp();
    }
    throw new Problem(0, "the server ended the connection");
  } finally {
    clearTimeout(watchdog);
  }
}

function isBehind(batch) {
  const last = (name) => batch.findLast((each) => each.name === name)?.data;
  const [entry, pulse, ending] = ["entry", "pulse", "error"].map(last);
  if (ending) throw new Problem(503, ending.error.message);
  const behind = entry?.position > store.live.position;
  if (pulse) change({ pulse, ...(!behind && { heard: Date.now() / 1000 }) });
  // Why no controller leads is not in the log, so it changes with no new entry.
  return behind || !store.pulse.leading || isUnled(store.live);
}

async function fetchChanges(signal) {
  try {
    const changes = await get("changes", { since: store.live.position }, { signal });
    if (!signal.aborted)
      change({ live: new Pool(changes, { earlier: changes.whole ? null : store.live }) });
  } catch (problem) {
    if (!signal.aborted) connection.abort(problem);
  }
}

/** A call during the work asks for one more round. */
function oneAtATime(work) {
  let [busy, again] = [false, false];
  return async () => {
    again = true;
    if (busy) return;
    for (busy = true; again; await pause(100)) {
      again = false;
      await work();
    }
    busy = false;
  };
}
