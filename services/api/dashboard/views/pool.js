// Who runs the pool, and the switches that act on all of it.

import { Actions, Do } from "../actions/buttons.js";
import { arm, disarm, shutdown, startup } from "../actions/catalog.js";
import { useQuery } from "../core/query.js";
import { store } from "../core/store.js";
import { html, usePool } from "../core/ui.js";
import { counted, number } from "../core/words.js";
import { Badge, Card, Columns, Facts, Link, Loaded, Note, Page, Time } from "../parts/basics.js";
import { Recent } from "../parts/history.js";
import { Table } from "../parts/table.js";

const EVERY_MS = 3000;

function standingOf(member) {
  if (!member.heard) return html`<${Badge} word="silent" tone="bad" />`;
  const troubles = member.troubles.map((each) => html`<small class="reason">${each}</small>`);
  return html`<${Badge} word=${troubles.length ? "troubled" : "heard"} tone=${troubles.length ? "warn" : "good"} />${troubles}`;
}

function redisOf({ server, heard, redis }) {
  const word = redis ?? (heard ? "down" : "unknown");
  return (
    server &&
    html`<${Badge} word=${word} tone=${["primary", "replica"].includes(word) ? "good" : "bad"} />`
  );
}

function MemberName({ name, address }) {
  return html`${usePool().hosts.has(name) ? html`<${Link} to="hosts" name=${name} />` : name}<small class="reason">${address}</small>`;
}

const MEMBERS = [
  { title: "Member", by: (each) => each.name, cell: (each) => html`<${MemberName} ...${each} />` },
  { title: "State", by: (each) => each.heard, cell: standingOf },
  {
    title: "Role",
    cell: (each) =>
      [
        each.witness ? "witness" : "host",
        each.carrier && "carrier",
        each.controller && "controller",
      ]
        .filter(Boolean)
        .join(", "),
  },
  { title: "Redis", cell: redisOf },
  {
    title: "Certificate until",
    cell: (each) => each.certificate_expires && html`<${Time} at=${each.certificate_expires} />`,
  },
];

const QUEUES = [
  { title: "Queue", cell: (each) => each.name },
  {
    title: "Workers",
    numeric: true,
    cell: (each) =>
      each.workers ? number(each.workers) : html`<${Badge} word="none" tone="bad" />`,
  },
  { title: "Jobs waiting", numeric: true, cell: (each) => number(each.waiting) },
];

export function PoolView() {
  const pool = usePool();
  const query = useQuery(pool.past ? null : "control-plane", {}, Math.floor(Date.now() / EVERY_MS));
  const armed = pool.mode === "armed";
  const down = pool.alerts.some((alert) => alert.code === "site-down");
  const facts = {
    "Mode": armed
      ? "Armed: it fences, starts, stops and moves."
      : "Observing: it logs what it would do, and touches nothing.",
    "Leader": query.data && (query.data.leader ?? html`<${Badge} word="none" tone="bad" />`),
    "Keeps room for": counted(pool.tolerate, "host failure"),
    "Log": `${number(pool.position)} entries`,
    "Agents not in the pool": !pool.past && store.pulse.vitals?.undeclared.join(", "),
  };
  const parts = ({ members, queues, cost_of_a_failure: cost }) => html`
    <${Card} title="Members">
      ${cost && html`<${Note} tone="warn">${cost}<//>`}
      <${Table} label="Members" columns=${MEMBERS} rows=${members} sort="Member" empty="This pool runs on a Redis of your own, so it has no members." />
    <//>
    <${Card} title="Workers"><${Table} label="Workers" id="w" columns=${QUEUES} rows=${queues} /><//>
  `;
  return html`
    <${Page}
      title="Control plane" badge=${html`<${Badge} word=${armed ? "armed" : "observing"} tone=${armed ? "good" : "warn"} />`}
      actions=${html`<${Actions}><${Do} action=${armed ? disarm() : arm()} /><${Do} action=${down ? startup() : shutdown()} /><//>`}
    >
      <${Columns}
        main=${html`
          <${Card} title="Details"><${Facts} of=${facts} /><//>
          ${pool.past ? html`<${Note}>The log does not record the members or the workers.<//>` : html`<${Loaded} query=${query}>${parts}<//>`}
        `}
        side=${html`<${Recent} filters=${{ type: ["leader", "history", "site", "mode"] }} all=${{ kind: "control" }} />`}
      />
    <//>
  `;
}
