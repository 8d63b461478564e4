// What the panels need to know about a status, worked out once for each.

import { byName } from "./words.js";

const TIERS = ["restart", "best-effort", "none"];
const SERVICES = {
  cordoned: ["cordoned", "warn"],
  draining: ["draining", "busy"],
  maintenance: ["in maintenance", "plain"],
  standby: ["on standby", "warn"],
  resting: ["resting", "warn"],
};

/** One word for a host, and its tone. */
export function condition({ state, service, fencing }) {
  if (state === "fenced") return ["fenced", "bad"];
  if (fencing) return ["fencing", "bad"];
  if (["lost", "isolated", "quarantined"].includes(state)) return [state, "bad"];
  return SERVICES[service] ?? (state === "up" ? ["up", "good"] : ["unknown", "plain"]);
}

const surveys = new WeakMap();

/** Hosts in order, each with what it holds and what is on its way, and the resources that ail. */
export function survey(status) {
  if (!surveys.has(status)) surveys.set(status, surveyed(status));
  return surveys.get(status);
}

function surveyed(status) {
  const names = Object.keys(status.hosts).sort(byName);
  const hosts = new Map(
    names.map((name) => [name, { ...status.hosts[name], name, held: [], arriving: [] }]),
  );
  const [waiting, counters] = [[], []];
  for (const [name, view] of Object.entries(status.resources)) {
    const resource = { ...view, name };
    hosts.get(view.host)?.held.push(resource);
    if (view.to !== view.host) hosts.get(view.to)?.arriving.push(resource);
    if (["pending", "blocked", "paused"].includes(view.state)) waiting.push(resource);
    for (const [host, ops] of Object.entries(view.failures)) {
      for (const [op, count] of Object.entries(ops))
        counters.push({ resource: name, host, op, count });
    }
  }
  const order = (a, b) =>
    TIERS.indexOf(a.ha) - TIERS.indexOf(b.ha) || b.memory - a.memory || byName(a.name, b.name);
  for (const host of hosts.values()) host.held.sort(order);
  return { hosts, waiting, counters: counters.sort((a, b) => b.count - a.count) };
}
