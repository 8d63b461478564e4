// Alerts, fail counters, rules and leases.

import { byId, h, show } from "./dom.js";
import { badge, button, head, hostLink, nothing, prose, rows } from "./parts.js";
import { survey } from "./pool.js";
import { moment, store } from "./store.js";
import { clock, counted, day, duration, listing, number } from "./words.js";

const RULE_TONES = {
  contradictory: "bad",
  ineffective: "warn",
  disabled: "plain",
  enabled: "good",
};
const LEASE_TONES = { waiting: "warn", active: "good", future: "busy", ended: "plain" };

function panel(id, title, items, row, empty) {
  show(
    byId(id),
    head(title, items.length > 0 && h("span.quiet", {}, number(items.length))),
    h(".scroll", { tabindex: 0 }, items.length ? rows(items, row) : nothing(empty)),
  );
}

/** Named views, those whose state comes first in `tones` first. */
function ranked(views, tones) {
  const rank = ({ state }) => Object.keys(tones).indexOf(state);
  return Object.entries(views)
    .map(([name, view]) => ({ ...view, name }))
    .sort((a, b) => rank(a) - rank(b));
}

export function drawAlerts({ alerts, hosts }) {
  const row = ({ code, subject, message, since }) =>
    h(
      "li",
      { "data-key": `${code} ${subject}` },
      badge(code, "bad"),
      h("span.message", {}, prose(message)),
      Object.hasOwn(hosts, subject) && hostLink(subject),
      since > 0 && h("span.quiet", { title: day(since) }, `since ${clock(since)}`),
    );
  show(byId("alerts"), alerts.length > 0 && h(".scroll", { tabindex: 0 }, rows(alerts, row)));
}

export function drawTrouble(status) {
  const { waiting, counters } = survey(status);
  const cleanUp = (what) =>
    !store.past &&
    button("Clean up…", "command", { type: "cleanup", ...what }, { class: "small end" });
  const waitingRow = ({ name, state, reason }) =>
    h(
      "li",
      {},
      h("b", {}, name),
      badge(state, "bad"),
      state === "blocked" && cleanUp({ resource: name }),
      reason && h("p.detail", {}, prose(reason)),
    );
  const counterRow = ({ resource, host, op, count }) =>
    h(
      "li",
      {},
      h("b", {}, resource),
      badge(counted(count, `${op} failure`), "warn"),
      h("span.quiet", {}, `on ${host}`),
      cleanUp({ resource, host, op }),
    );
  const row = (each) => (each.op ? counterRow(each) : waitingRow(each));
  panel(
    "trouble",
    "Failures",
    [...waiting, ...counters],
    row,
    "Nothing has failed, and nothing waits for a host.",
  );
}

export function drawRules({ rules }) {
  const row = ({ name, type, strict, resources, state, comment }) =>
    h(
      "li",
      {},
      h("b", {}, name),
      h("span.quiet", {}, `${strict ? "strict" : "soft"} ${type}`),
      h("span.end", {}, badge(state, RULE_TONES[state])),
      h("p.detail", {}, listing(resources), comment && `. ${comment}`),
    );
  panel("rules", "Rules", ranked(rules, RULE_TONES), row, "No rules: anything may run anywhere.");
}

function term({ state, start, end }) {
  if (state === "future") return `starts in ${duration(start - moment())}`;
  if (state === "ended") return "";
  return end ? `ends in ${duration(end - moment())}` : "until released";
}

export function drawLeases({ leases }) {
  const row = (lease) =>
    h(
      "li",
      {},
      h("b", {}, lease.name),
      h("span.quiet", {}, term(lease)),
      h("span.end", {}, badge(lease.state, LEASE_TONES[lease.state])),
      h(
        "p.detail",
        {},
        `${listing(lease.hosts) || "No hosts"} for ${listing(lease.tenants)}`,
        lease.confine && ", confined there",
      ),
    );
  panel("leases", "Leases", ranked(leases, LEASE_TONES), row, "No host is set aside for a tenant.");
}
