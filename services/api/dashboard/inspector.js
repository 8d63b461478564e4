// The selected host: what it holds, what would happen without it, and what can be done to it.

import { get } from "./api.js";
import { byId, h, show } from "./dom.js";
import { badge, button, nothing, rows, stepWords, toggle, unplacedRow } from "./parts.js";
import { condition, survey } from "./pool.js";
import { change, store } from "./store.js";
import { counted, size, usage } from "./words.js";

export async function preview({ kind }) {
  if (store.preview?.kind === kind) return change({ preview: null });
  const asked = { kind, position: store.live.status.position };
  change({ preview: asked });
  const answer = await get(`previews/${kind}`, { host: store.selected }).then(
    (proposal) => ({ proposal }),
    (problem) => ({ problem }),
  );
  if (store.preview === asked) change({ preview: { ...asked, ...answer } });
}

function verdict(kind, { steps, unplaced, refused }) {
  if (refused) return h("p.verdict.bad", {}, `Refused: ${refused.message}`);
  if (unplaced.length) {
    const fate = kind === "failure" ? "would stay down" : "could not leave";
    return h("p.verdict.bad", {}, `${counted(unplaced.length, "resource")} ${fate}.`);
  }
  if (!steps.length) return h("p.verdict.good", {}, "Nothing would have to move.");
  const outcome =
    kind === "failure" ? "Everything protected would restart" : "The host would be emptied";
  return h("p.verdict.good", {}, `${outcome}, in ${counted(steps.length, "step")}.`);
}

function previewed({ kind, position, proposal, problem }, status) {
  if (problem) return h("p.verdict.bad", {}, problem.message);
  if (!proposal) return nothing("Planning…");
  const stepRow = (step) =>
    h("li", {}, h("b", {}, step.resource), h("span.quiet.end", {}, stepWords(step)));
  return [
    verdict(kind, proposal),
    !proposal.proven && nothing("The search ran out of time, so a better plan may exist."),
    position !== status.position && nothing("The pool has changed since this preview."),
    rows([...proposal.unplaced, ...proposal.steps], (each) =>
      each.op ? stepRow(each) : unplacedRow(each),
    ),
  ];
}

const heldRow = ({ name, state, ha, memory, reason }) =>
  h(
    "li",
    {},
    h("i.berth", { class: `${state} ${ha}` }),
    h("b", {}, name),
    h("span.quiet.end", {}, `${state} · ${ha} · ${size(memory)}`),
    reason && h("p.detail", {}, reason),
  );

function commands({ name: host, state, service }, failing) {
  const command = (text, type, look) => button(text, "command", { type, host }, { class: look });
  return h(
    ".actions",
    {},
    state === "up" && ["open", "cordoned"].includes(service) && command("Drain…", "drain"),
    service !== "open" && command("Undrain…", "undrain"),
    failing && command("Clean up…", "cleanup"),
    ["lost", "unknown"].includes(state) && command("Confirm off…", "confirm-off", "danger"),
  );
}

export function drawInspector(status) {
  const { hosts, counters } = survey(status);
  const host = hosts.get(store.selected);
  if (!host) return show(byId("inspector"));
  const facts = [
    usage(host.memory_used, host.memory),
    ...Object.entries(host.labels).map((pair) => pair.join("=")),
    host.lease && `lease ${host.lease}`,
    host.version && `agent ${host.version}`,
  ];
  const ask = (text, kind) => toggle(text, "preview", { kind }, store.preview?.kind === kind);
  const held = host.held.length ? rows(host.held, heldRow, 200) : nothing("It holds nothing.");
  show(
    byId("inspector"),
    h(
      ".card-head",
      {},
      h("h2", {}, host.name),
      badge(...condition(host)),
      button("×", "select", { host: null }, { class: "close end", "aria-label": "Close" }),
    ),
    h("p.facts", {}, facts.filter(Boolean).join(" · "), host.reason && h("span", {}, host.reason)),
    h(
      ".choice",
      { hidden: Boolean(store.past) },
      ask("What if it dies?", "failure"),
      ask("Preview a drain", "drain"),
    ),
    h(".scroll", { tabindex: 0 }, store.preview ? previewed(store.preview, status) : held),
    !store.past &&
      commands(
        host,
        counters.some((each) => each.host === host.name),
      ),
  );
}
