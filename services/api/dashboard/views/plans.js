import { Actions, Do } from "../actions/buttons.js";
import { cancel } from "../actions/catalog.js";
import { useQuery } from "../core/query.js";
import { href } from "../core/route.js";
import { html, usePool } from "../core/ui.js";
import { Badge, Card, Columns, Link, Loaded, Note, Page, Time } from "../parts/basics.js";
import { Recent, Why } from "../parts/history.js";
import { doneOf, Left, Migration, Progress, titleOf, wordsOf } from "../parts/plans.js";
import { Table } from "../parts/table.js";

const UP = ["plans", "Plans"];

const PLANS = [
  {
    title: "Plan",
    by: (plan) => plan.id,
    cell: (plan) => html`<a href=${href("plans", plan.id)}>${titleOf(plan)}</a>`,
  },
  {
    title: "State",
    by: (plan) => plan.state,
    cell: (plan) => html`<${Badge} word=${plan.state} />`,
  },
  { title: "Why", cell: (plan) => plan.why },
  {
    title: "Progress",
    by: (plan) => doneOf(plan) / (plan.steps.length || 1),
    cell: (plan) => html`<div><${Progress} plan=${plan} /></div>`,
  },
  {
    title: "Made",
    by: (plan) => plan.made_at,
    cell: (plan) => html`<${Time} at=${plan.made_at} />`,
  },
];

const STEPS = [
  {
    title: "VM",
    by: ({ step }) => step.resource,
    cell: ({ step }) => html`<${Link} to="vms" name=${step.resource} />`,
  },
  { title: "Step", cell: ({ step }) => wordsOf(step) },
  {
    title: "State",
    by: (each) => each.state,
    cell: ({ step, state, reason }) => html`
      <${Badge} word=${state === "ordered" ? "under way" : state} tone=${{ ordered: "busy", waiting: "quiet" }[state]} />
      ${reason && html`<small class="reason">${reason}</small>`}
      ${state === "ordered" && html`<${Migration} name=${step.resource} />`}
    `,
  },
];

export function PlansView() {
  const pool = usePool();
  const query = useQuery(pool.past ? null : "plans");
  const table = ({ plans }) =>
    html`<${Table} label="Plans" columns=${PLANS} rows=${plans} sort="-Plan" empty="No plan to show." />`;
  return html`
    <${Page} title="Plans" lead=${pool.past ? "Those that were under way." : "Those under way, and the last 100 that ended."}>
      <${Card}><${Loaded} query=${pool.past ? { data: pool } : query}>${table}<//><//>
    <//>
  `;
}

export function PlanPage({ name }) {
  const about = useQuery("why/plan", { id: name, at: usePool().moment });
  const history = html`<${Recent} filters=${{ plan: name }} />`;
  if (!about.data)
    return html`<${Page} title="Plan ${name}" up=${UP}><${Loaded} query=${about} />${about.problem?.status === 404 && history}<//>`;

  const { plan, cancellable, cancelled } = about.data;
  const why = cancelled
    ? "It is cancelled already."
    : "This plan would be made again at once. Change what asks for it.";
  const actions =
    plan.state === "open" &&
    html`<${Actions}><${Do} action=${cancel(plan)} unless=${!cancellable && why} /><//>`;
  return html`
    <${Page} title=${titleOf(plan)} up=${UP} badge=${html`<${Badge} word=${plan.state} />`} lead=${plan.why} actions=${actions}>
      ${cancelled && plan.state === "open" && html`<${Note} tone="busy">It is cancelled, and ends once the steps under way have.<//>`}
      <${Columns}
        main=${html`
          <${Card} title="Steps">
            <${Progress} plan=${plan} />
            <${Table} label="Steps" columns=${STEPS} rows=${plan.steps} empty="It has no steps." />
            <${Left} title="No place for" items=${plan.unplaced} />
          <//>
        `}
        side=${html`<${Why} query=${about} />${history}`}
      />
    <//>
  `;
}
