// The log as sentences, newest first. A time replays the pool to it, and "why" goes to the cause.

import { entriesBefore } from "./api.js";
import { byId, h, show } from "./dom.js";
import { button, head, nothing, prose, toggle } from "./parts.js";
import { change, store } from "./store.js";
import { clock, day } from "./words.js";

const TONES = new Map(
  Object.entries({
    bad: ["host.lost", "host.condemned", "alert.raised", "op.failed", "history.doubted"],
    warn: [
      "host.fenced",
      "fence.ordered",
      "watchdog.revoked",
      "command.refused",
      "agent.left",
      "action.withheld",
    ],
    good: ["host.joined", "host.returned", "alert.cleared", "history.trusted"],
    busy: ["plan.made", "command.accepted", "host.service"],
  }).flatMap(([tone, types]) => types.map((type) => [type, tone])),
);

const ROUTINE = new Set([
  "order.issued",
  "step.ended",
  "resource.released",
  "resource.seen",
  "search.began",
  "search.ended",
  "host.inventoried",
  "fence.claimed",
  "alert.delivered",
  "resource.wanted",
]);

export function toneOf(event) {
  if (event.type === "plan.ended") return event.outcome === "done" ? "good" : "warn";
  if (event.type === "order.ended") return event.result === "ok" ? "good" : "bad";
  if (event.type === "fence.dropped" && event.failed) return "bad";
  if (event.type === "resource.pending") return event.code === "awaiting-hosts" ? "plain" : "bad";
  return TONES.get(event.type) ?? "plain";
}

function isRoutine({ type, op, result, off, code }) {
  if (type === "resource.pending") return code === "awaiting-hosts";
  if (type === "order.ended") return result === "ok" && op !== "start" && op !== "stop";
  return type === "fence.ended" ? off : ROUTINE.has(type);
}

const entriesShown = () => (store.past ?? store).entries;

export async function earlier() {
  const { past } = store;
  const page = await entriesBefore(entriesShown().at(-1).position);
  if (store.past !== past) return;
  const oldest = entriesShown().at(-1).position;
  const entries = [...entriesShown(), ...page.filter((each) => each.position < oldest)];
  change(past ? { past: { ...past, entries } } : { entries });
}

const drawn = new WeakMap(); // An entry never changes, and formatting its time is slow.

function entryRow(entry, current) {
  const { position, event, sentence } = entry;
  if (!drawn.has(entry)) drawn.set(entry, { time: clock(event.at), date: day(event.at) });
  const { time, date } = drawn.get(entry);
  const go = (text, to, title, look) =>
    button(text, "replay", { at: to }, { class: `link ${look}`, title });
  return h(
    "li",
    { class: toneOf(event), "data-key": position, "aria-current": current && "time" },
    go(time, position, `Replay to entry ${position}, on ${date}`, "time"),
    h(
      "p",
      {},
      prose(sentence),
      " ",
      event.cause && go("why", event.cause, `Go to its cause, entry ${event.cause}`, "why"),
    ),
  );
}

export function drawTimeline() {
  const all = entriesShown();
  const here = store.past?.status.position;
  const entries = all.filter(
    (each) => store.everything || each.position === here || !isRoutine(each.event),
  );
  const detail = (text, everything) =>
    toggle(text, "detail", { everything }, store.everything === everything);
  show(
    byId("timeline"),
    head("Timeline", h(".choice.end", {}, detail("Highlights", false), detail("Everything", true))),
    h(
      ".scroll",
      {},
      all.length
        ? h(
            "ol",
            {},
            entries.map((each) => entryRow(each, each.position === here)),
          )
        : nothing("The log is empty."),
      all.at(-1)?.position > (store.pulse?.archived ?? 0) + 1 &&
        button("Earlier", "earlier", {}, { class: "small earlier" }),
    ),
  );
}
