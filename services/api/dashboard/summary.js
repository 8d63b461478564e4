// The four figures at the top.

import { byId, h, show } from "./dom.js";
import { condition } from "./pool.js";
import { store } from "./store.js";
import { counted, listing, number, percent, size } from "./words.js";

const RESOURCE_TONES = {
  running: "good",
  stopped: "plain",
  pending: "bad",
  blocked: "bad",
  paused: "bad",
  unknown: "warn",
};

const tile = (title, figure, unit, picture, note, tone) =>
  h(
    ".card.tile",
    { class: tone, "data-key": title },
    h("h2", {}, title),
    h("p.figure", {}, h("b", {}, figure), " ", unit),
    picture,
    h("p.note", { title: note }, note),
  );

const meter = (parts) =>
  h(
    ".meter",
    {},
    parts.map(([tone, share]) => h("i", { class: tone, style: { width: percent(share) } })),
  );

/** A tile that counts `[word, tone]` pairs, and names whatever is not `usual`. */
function census(title, members, usual, allWell) {
  const counts = new Map([[usual, { tone: "good", count: 0 }]]);
  for (const [word, tone] of members)
    counts.set(word, { tone, count: (counts.get(word)?.count ?? 0) + 1 });
  const others = [...counts].slice(1).map(([word, { count }]) => `${number(count)} ${word}`);
  const picture = meter(
    [...counts.values()]
      .filter(({ count }) => count)
      .map(({ tone, count }) => [tone, count / members.length]),
  );
  const note = others.join(", ") || (members.length ? allWell : "None yet");
  return tile(
    title,
    number(counts.get(usual).count),
    `of ${number(members.length)} ${usual}`,
    picture,
    note,
  );
}

function memory(hosts) {
  const up = hosts.filter((host) => host.state === "up" && !host.maintenance && host.memory);
  const total = up.reduce((sum, host) => sum + host.memory, 0);
  const used = up.reduce((sum, host) => sum + host.memory_used, 0);
  if (!total) return tile("Memory", "–", "", meter([]), "No host is up with a known size");
  const note = `${size(Math.max(0, total - used))} free of ${size(total)}`;
  return tile(
    "Memory",
    `${Math.round((100 * used) / total)}%`,
    "in use",
    meter([["accent", used / total]]),
    note,
  );
}

function tolerance(target) {
  const known = store.past ? null : store.pulse?.vitals?.tolerance;
  if (!known) {
    const why = store.past ? "the log does not keep it" : "being worked out";
    return tile("Tolerance", "–", "", meter([]), `Target ${target}; ${why}`);
  }
  const { at_least: least, at_most: most, witness } = known;
  const tone = least >= target ? "good" : most >= target ? "warn" : "bad";
  const pips = Array.from({ length: Math.min(Math.max(least, target, 2) + 1, 24) }, (_, index) =>
    h("i", { class: index < least ? tone : index < target ? "missing" : "" }),
  );
  const verdict = { good: "met", warn: "not proven", bad: "missed" }[tone];
  const limit = witness ? `; losing ${listing(witness, 2)} is too much` : "";
  const figure = least === most ? least : `${least}–${most}`;
  const unit = `host ${counted(most, "failure").split(" ")[1]}`;
  const note = `${target ? `Target ${target} ${verdict}` : "No target"}${limit}`;
  return tile("Tolerance", figure, unit, h(".meter.pips", {}, pips), note, tone);
}

export function drawSummary(status) {
  const hosts = Object.values(status.hosts);
  const resources = Object.values(status.resources).map(({ state }) => [
    state,
    RESOURCE_TONES[state] ?? "busy",
  ]);
  show(
    byId("summary"),
    census("Hosts", hosts.map(condition), "up", "All in service"),
    census("Resources", resources, "running", "Nothing is waiting"),
    memory(hosts),
    tolerance(status.tolerate),
  );
}
