// Measured load, and the moves that balancing advises.

import { useQuery } from "../core/query.js";
import { store } from "../core/store.js";
import { html, usePool } from "../core/ui.js";
import { counted, size } from "../core/words.js";
import { Links, Meter } from "./basics.js";

const SAMPLE_SECONDS = 10;

/** By host. The log has none, so a past moment has none. Without `host`, no guest is listed. */
export function useLoads(host) {
  const { past } = usePool();
  const sample = Math.floor(store.pulse.now / SAMPLE_SECONDS);
  const { data } = useQuery(past || host === null ? null : "load", { host }, sample);
  return new Map(Object.entries(data?.hosts ?? {}));
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const shareOf = (load) => (load ? (load.cpu + load.wait) / load.cpus : 0);

export const hostFacts = (load) =>
  load && {
    "CPU demand": html`${load.cpu} of ${counted(load.cpus, "CPU")} used, and ${load.wait} waited for<${Meter} label="Demand" value=${Math.min(shareOf(load), 1)} most=${1} tone=${shareOf(load) > 1 ? "bad" : "accent"} />`,
    "Memory free": size(load.memory_free),
    "Pressure": `CPU ${percent(load.cpu_pressure)}, memory ${percent(load.memory_pressure)}`,
  };

export const guestFacts = (load) =>
  load && { Load: `${load.cpu} CPUs used, ${load.wait} waited for, ${size(load.memory)} resident` };

export function Advice({ moves }) {
  const item = ({ resources, source, to, reason }) =>
    html`<li><${Links} to="vms" names=${resources} /> <span>from ${source} to ${to}</span><p>${reason}</p></li>`;
  return moves.length > 0 && html`<ul class="rows">${moves.slice(0, 25).map(item)}</ul>`;
}
