// What the planner proposes, and how far a plan has got.

import { href } from "../core/route.js";
import { store } from "../core/store.js";
import { html, usePool } from "../core/ui.js";
import { counted, duration, number } from "../core/words.js";
import { Badge, Card, Link, Meter, useSome } from "./basics.js";

export const titleOf = (plan) => `Plan ${plan.id}: ${plan.kind}`;
export const doneOf = (plan) => plan.steps.filter((each) => each.state === "done").length;

export function wordsOf(step) {
  if (step.op === "migrate") return `migrates from ${step.from} to ${step.to}`;
  if (step.room_for) return `stops on ${step.from}, to make room for ${step.room_for}`;
  return step.op === "start" ? `starts on ${step.to}` : `stops on ${step.from}`;
}

export function Steps({ steps }) {
  const [shown, more] = useSome(steps, 25);
  const item = (step) =>
    html`<li><${Link} to="vms" name=${step.resource} /> <span>${wordsOf(step)}</span></li>`;
  return steps.length > 0 && html`<ol class="rows pairs">${shown.map(item)}</ol>${more}`;
}

export function Left({ title, items, tone = "bad" }) {
  const [shown, more] = useSome(items, 25);
  const item = (each) => html`
    <li><${Link} to="vms" name=${each.resource} /> <${Badge} word=${each.code} tone=${tone} /><p>${each.reason}</p></li>
  `;
  return items.length > 0 && html`<h3>${title}</h3><ul class="rows">${shown.map(item)}</ul>${more}`;
}

/** Only the leader knows how far a migration is, so the past does not show it. */
export function Migration({ name }) {
  const vitals = !usePool().past && store.pulse?.leading && store.pulse.vitals;
  if (!vitals || !Object.hasOwn(vitals.progress, name)) return null;
  const [share, left] = [vitals.progress[name], vitals.ends_in[name]];
  return html`
    <div class="migration">
      <${Meter} label="Memory sent" value=${share} most=${1} tone="busy" />
      <small>${Math.round(100 * share)}% sent${left != null && `, about ${duration(left)} left`}</small>
    </div>
  `;
}

export const Progress = ({ plan }) => html`
  <${Meter} label="Steps done" value=${doneOf(plan)} most=${plan.steps.length} tone=${plan.state === "open" ? "busy" : "good"} />
  <small>${number(doneOf(plan))} of ${counted(plan.steps.length, "step")} done</small>
`;

export function OpenPlans({ plans }) {
  const [shown, more] = useSome(plans, 5);
  const item = (plan) => html`
    <li key=${plan.id}><a href=${href("plans", plan.id)}>${titleOf(plan)}</a><p>${plan.why}</p><${Progress} plan=${plan} /></li>
  `;
  return (
    plans.length > 0 &&
    html`<${Card} title="Under way"><ul class="rows">${shown.map(item)}</ul>${more}<//>`
  );
}
