// Whether what is on screen can be believed.

import { store } from "../core/store.js";
import { html } from "../core/ui.js";
import { capital, timestamp } from "../core/words.js";
import { Badge, Note } from "../parts/basics.js";

const unled = () => store.live?.alerts.find((alert) => alert.code === "no-leader");

export const isStale = () => Boolean(store.problem || unled());

export function Signal() {
  if (!store.live) return null;
  if (store.route.params.at)
    return html`<span class="signal"><${Badge} word="Past" tone="busy" /></span>`;
  return html`<span class="signal"><${Badge} word=${isStale() ? "Stale" : "Live"} tone=${isStale() ? "bad" : "good"} /></span>`;
}

function staleness() {
  const { problem, live, heard, route } = store;
  if (!live)
    return problem && ![401, 403].includes(problem.status) && `${capital(problem.message)}.`;
  if (!isStale()) return null;
  const cause = `${capital((problem ?? unled()).message)}.`;
  if (route.params.at)
    return `The past shown here is not affected, but the pool has trouble now. ${cause}`;
  return `This page is stale. ${cause}${problem ? ` It shows the pool as of ${timestamp(heard)}.` : ""}`;
}

export function Banner() {
  const words = staleness();
  return html`<div id="banner" role="status">${words && html`<${Note} tone="bad">${words}<//>`}</div>`;
}
