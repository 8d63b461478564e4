// Plans with their progress: the open ones, and the latest that ended.

import { byId, h, show } from "./dom.js";
import { badge, head, nothing, rows, stepWords, unplacedRow } from "./parts.js";
import { moment, store } from "./store.js";
import { capital, duration, percent } from "./words.js";

const ENDED_SHOWN = 3;
const PLAN_TONES = { open: "busy", done: "good", incomplete: "bad", cancelled: "plain" };
const STEP_TONES = { done: "good", ordered: "busy", failed: "bad", dropped: "plain" };

function stepRow({ step, state, reason }) {
  const moved = state === "ordered" && !store.past && store.pulse?.vitals?.progress[step.resource];
  const progress = moved
    ? `${Math.round(100 * moved)}%`
    : state === "ordered"
      ? "under way"
      : state;
  return h(
    "li",
    {},
    h("b", {}, step.resource),
    h("span.quiet", {}, stepWords(step)),
    h("span.end.toned", { class: STEP_TONES[state] ?? "plain" }, progress),
    reason && h("p.detail", {}, reason),
  );
}

function planRow({ id, kind, why, state, made_at: madeAt, steps, unplaced }) {
  const having = (wanted) => steps.filter((step) => step.state === wanted);
  const parts = Object.entries(STEP_TONES)
    .filter(([wanted]) => having(wanted).length)
    .map(([wanted, tone]) =>
      h("i", { class: tone, style: { width: percent(having(wanted).length / steps.length) } }),
    );
  const done = having("done").length;
  const notable = [
    ...unplaced,
    ...having("failed"),
    ...(state === "open" ? [...having("ordered"), ...having("waiting")] : []),
  ];
  const progress = {
    role: "progressbar",
    "aria-label": `Plan ${id}`,
    "aria-valuenow": done,
    "aria-valuemax": steps.length,
  };
  return h(
    "li.plan",
    { "data-key": id },
    h("b", {}, `${capital(kind)} ${id}`),
    badge(state === "open" ? "under way" : state, PLAN_TONES[state]),
    h("span.quiet.end", {}, `${done} of ${steps.length} · ${duration(moment() - madeAt)} ago`),
    h("p.detail", {}, why),
    h(".meter", progress, parts),
    notable.length > 0 &&
      rows(notable, (each) => (each.step ? stepRow(each) : unplacedRow(each)), 5),
  );
}

export function drawPlans(status) {
  const ended = store.past ? [] : store.live.plans.filter((plan) => plan.state !== "open");
  const plans = [...status.plans, ...ended.sort((a, b) => b.id - a.id).slice(0, ENDED_SHOWN)];
  const open = status.plans.length;
  show(
    byId("plans"),
    head("Plans", open > 0 && badge(`${open} open`, "busy")),
    h(
      ".scroll",
      { tabindex: 0 },
      plans.length ? rows(plans, planRow, 20) : nothing("No plan is under way."),
    ),
  );
}
