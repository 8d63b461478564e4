// Hosts as capacity bars: a row for each in a small pool, a tile for each in a large one.

import { byId, h, show } from "./dom.js";
import { nothing } from "./parts.js";
import { condition, survey } from "./pool.js";
import { store } from "./store.js";
import { counted, percent, size, usage } from "./words.js";

const MOST_ROWS = 24;
const MOST_BERTHS = 40; // Past this, or on a tile, resources that look alike share a block.

const matches = (text) => text.toLowerCase().includes(store.filter);

function isWanted(host) {
  const labels = Object.entries(host.labels).map((pair) => pair.join("="));
  const words = [host.name, condition(host)[0], host.lease ?? "", ...labels];
  return (
    words.some(matches) || host.held.some(({ name, state }) => matches(name) || matches(state))
  );
}

function berthsOf(host, previewed) {
  const berth = (look) => (resource) => ({
    ...resource,
    look: look ?? `${resource.state} ${resource.ha}`,
  });
  const real = [...host.held.map(berth()), ...host.arriving.map(berth("arriving"))];
  for (const each of real) {
    if (previewed.stranded.has(each.name)) each.look = "stranded";
    else if (previewed.leaving.has(each.name)) each.look += " leaving";
    if (store.filter && matches(each.name)) each.look += " found";
  }
  const unmanaged = host.memory_used - real.reduce((sum, each) => sum + each.memory, 0);
  const others = unmanaged > 0 ? [{ name: "unmanaged", memory: unmanaged, look: "unmanaged" }] : [];
  return [...others, ...real, ...(previewed.arrivals.get(host.name) ?? []).map(berth("ghost"))];
}

function bar(berths, capacity, labelled) {
  const width = (memory) => ({
    "flex-basis": memory ? percent(memory / capacity) : labelled ? "auto" : "8%",
  });
  if (labelled && berths.length <= MOST_BERTHS) {
    return berths.map(({ name, look, memory, state, ha, reason }) => {
      const title = [name, size(memory), state, ha, reason].filter(Boolean).join(" · ");
      return h(
        "i.berth",
        { "data-key": `${name} ${look === "ghost"}`, class: look, title, style: width(memory) },
        name,
      );
    });
  }
  const blocks = new Map();
  for (const { look, memory } of berths) blocks.set(look, (blocks.get(look) ?? 0) + memory);
  return [...blocks].map(([look, memory]) => h("i.berth", { class: look, style: width(memory) }));
}

function hostButton(host, { previewed, largest, asRow, focusable }) {
  const [word, tone] = condition(host);
  const berths = berthsOf(host, previewed);
  const load = `${counted(host.held.length, "resource")}, ${usage(host.memory_used, host.memory)}`;
  const capacity = host.memory ?? largest;
  const share = asRow ? { width: percent(Math.max(capacity / largest, 0.3)) } : {};
  const attributes = {
    class: `${tone} ${host.state}`,
    tabindex: host.name === focusable ? 0 : -1,
    title: !asRow && `${host.name} · ${word} · ${load}`,
    "aria-label": `${host.name}, ${word}, ${load}`,
    "aria-pressed": String(host.name === store.selected),
    "data-key": host.name,
    "data-do": "select",
    "data-with": JSON.stringify({ host: host.name }),
  };
  const contents =
    berths.length || !asRow
      ? bar(berths, capacity, asRow)
      : h("span.vacant", {}, host.reason ?? "empty");
  return h(
    "button.host",
    attributes,
    h(
      "span.name",
      {},
      h("b", {}, host.name),
      asRow && h("small", {}, word, host.lease && ` · lease ${host.lease}`),
    ),
    h("span.quay", {}, h("span.bar", { style: share }, contents)),
    asRow &&
      h(
        "span.load",
        {},
        usage(host.memory_used, host.memory),
        h("small", {}, `${host.cpus_used} vCPU${host.cpus ? ` on ${host.cpus}` : ""}`),
      ),
  );
}

/** Where the open preview would put things. */
function previewOf(status) {
  const { steps = [], unplaced = [] } = store.preview?.proposal ?? {};
  const arrivals = new Map();
  for (const { resource: name, to } of steps) {
    if (to)
      arrivals.set(to, [
        ...(arrivals.get(to) ?? []),
        { memory: 0, ...status.resources[name], name, state: "would arrive" },
      ]);
  }
  const names = (items) => new Set(items.map((each) => each.resource));
  return { arrivals, leaving: names(steps), stranded: names(unplaced) };
}

export function drawHosts(status) {
  const all = [...survey(status).hosts.values()];
  const hosts = store.filter ? all.filter(isWanted) : all;
  const asRow = hosts.length <= MOST_ROWS;
  // Among a thousand tiles, those in trouble come first.
  const calm = (host) => condition(host)[1] === "good";
  if (!asRow) hosts.sort((a, b) => calm(a) - calm(b));
  const focused = document.activeElement.closest(".host")?.dataset.key ?? store.selected;
  const context = {
    asRow,
    previewed: previewOf(status),
    largest: Math.max(1, ...all.map((host) => host.memory ?? 1.25 * host.memory_used)),
    focusable: (hosts.find((host) => host.name === focused) ?? hosts[0])?.name,
  };
  const empty = all.length
    ? "Nothing matches."
    : "No hosts yet. Declare some with reberth apply or reberth adopt.";
  byId("hosts").className = asRow ? "as-rows" : "as-tiles";
  show(
    byId("hosts"),
    hosts.length ? hosts.map((host) => hostButton(host, context)) : nothing(empty),
  );
}

/** The hosts are one stop for Tab. Arrows, Home and End move among them. */
export function moveAmongHosts(event) {
  const hosts = [...byId("hosts").querySelectorAll(".host")];
  const index = hosts.indexOf(event.target);
  if (index < 0) return;
  const across = getComputedStyle(byId("hosts")).gridTemplateColumns.split(" ").length;
  const steps = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -across,
    ArrowDown: across,
    Home: -index,
    End: hosts.length - 1 - index,
  };
  const next = hosts[index + steps[event.key]];
  if (!next) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}
