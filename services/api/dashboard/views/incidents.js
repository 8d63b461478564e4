// What happened?

import { useQuery } from "../core/query.js";
import { href } from "../core/route.js";
import { html, usePool } from "../core/ui.js";
import { counted, duration, number } from "../core/words.js";
import { Badge, Card, Columns, Facts, Link, Loaded, Meter, Page, Time } from "../parts/basics.js";
import { Filters, TextFilter, TimeFilter } from "../parts/filters.js";
import { Timeline } from "../parts/history.js";
import { Table } from "../parts/table.js";
import { Archived } from "../shell/time-bar.js";

const MOST = 1000;
const UP = ["incidents", "Incidents"];

const downtimeOf = ({ downtime, bound, outcome }) =>
  `${bound ? `${bound.replace("-", " ")} ` : ""}${duration(downtime)}${outcome === "open" ? " so far" : ""}`;
const worstOf = (incident) =>
  incident.resources.reduce((a, b) => (a?.downtime >= b.downtime ? a : b), null);
const downIn = (incident) =>
  incident.resources.filter((each) => each.outcome !== "never-down").length;
const StateBadge = ({ incident }) =>
  html`<${Badge} word=${incident.ended ? "over" : "ongoing"} tone=${incident.ended ? "quiet" : "bad"} />`;

const INCIDENTS = [
  {
    title: "Cause",
    by: (each) => each.title,
    cell: (each) => html`<a href=${href("incidents", each.position)}>${each.title}</a>`,
  },
  {
    title: "State",
    by: (each) => Boolean(each.ended),
    cell: (each) => html`<${StateBadge} incident=${each} />`,
  },
  { title: "Began", by: (each) => each.began, cell: (each) => html`<${Time} at=${each.began} />` },
  { title: "VMs down", numeric: true, by: downIn, cell: (each) => number(downIn(each)) },
  {
    title: "Longest downtime",
    numeric: true,
    by: (each) => worstOf(each)?.downtime ?? 0,
    cell: (each) => downIn(each) && downtimeOf(worstOf(each)),
  },
];

/** Open outages grow with the clock, so they are asked for again though nothing is logged. */
export function useTicking() {
  const pool = usePool();
  return pool.past ? 0 : `${pool.position} ${Math.floor(Date.now() / 10_000)}`;
}

export function IncidentsView({ params: { host, resource, since, until } }) {
  const { moment } = usePool();
  const query = useQuery(
    "incidents",
    { host, resource, since, until: until ?? moment, last: MOST, brief: true },
    useTicking(),
  );
  const extent = useQuery("log/extent", {}, 0);
  const table = ({ incidents, earlier }) => html`
    <${Table} label="Incidents" columns=${INCIDENTS} rows=${incidents} sort="-Began" empty="No incident is on record." />
    ${earlier > 0 && html`<p>${counted(earlier, "earlier incident")} also match. Set an end to see them.</p>`}
  `;
  return html`
    <${Page} title="Incidents" lead="Each host that was lost, and each VM that failed.">
      <${Card}>
        <${Filters}>
          <${TextFilter} label="Host" param="host" delayMs=${250} /><${TextFilter} label="VM" param="resource" delayMs=${250} />
          <${TimeFilter} label="From" param="since" /><${TimeFilter} label="To" param="until" />
        <//>
        <${Loaded} query=${query}>${table}<//>
      <//>
      <${Archived} extent=${extent.data} />
    <//>
  `;
}

export function IncidentPage({ name }) {
  const query = useQuery(`incidents/${encodeURIComponent(name)}`, {}, useTicking());
  const incident = query.data;
  if (!incident)
    return html`<${Page} title="Incident ${name}" up=${UP}><${Loaded} query=${query} /><//>`;

  const longest = worstOf(incident)?.downtime;
  const outages = [
    {
      title: "VM",
      by: (each) => each.resource,
      cell: (each) => html`<${Link} to="vms" name=${each.resource} />`,
    },
    {
      title: "Outcome",
      by: (each) => each.outcome,
      cell: (each) => html`<${Outcome} ...${each} />`,
    },
    {
      title: "Downtime",
      by: (each) => each.downtime,
      cell: (each) =>
        html`<div>${downtimeOf(each)}<${Meter} label="Of the longest" value=${each.downtime} most=${longest} tone="bad" /></div>`,
    },
  ];
  const facts = {
    Cause: incident.timeline.find((line) => line.position === incident.position)?.sentence,
    Host: html`<${Link} to="hosts" name=${incident.host} />`,
    Began: html`<${Time} at=${incident.began} />`,
    Ended: incident.ended && html`<${Time} at=${incident.ended} />`,
  };
  const before = html`<a class="button" href=${href("", null, { at: incident.position - 1 })}>See the pool just before</a>`;
  return html`
    <${Page} title=${incident.title} up=${UP} badge=${html`<${StateBadge} incident=${incident} />`} actions=${before}>
      <${Columns}
        main=${html`
          <${Card} title="Summary"><${Facts} of=${facts} /><${Phases} ...${incident} /><//>
          <${Card} title="Downtime">
            <${Table} label="Downtime" columns=${outages} rows=${incident.resources} sort="-Downtime" empty="No VM ran there." />
            <small>From the last sign that a VM ran to the report that it runs again. Its own boot comes on top.</small>
          <//>
        `}
        side=${html`<${Card} title="Timeline"><${Timeline} lines=${incident.timeline} from=${incident.began} /><//>`}
      />
    <//>
  `;
}

const Outcome = ({ outcome, now_on }) => html`
  <span>
    <${Badge} word=${outcome === "open" ? "still down" : outcome} tone=${outcome === "open" ? "bad" : undefined} />
    ${now_on && html` on <${Link} to="hosts" name=${now_on} />`}
  </span>
`;

/** Where the time went. A phase that has not ended has no length yet. */
function Phases({ began, ended, timeline }) {
  const at = (type) => timeline.find((line) => line.type === type)?.at;
  const [lost, proven] = [at("host.lost"), at("host.fenced")];
  const marks = [
    lost && ["Silence", "warn", lost],
    (lost || proven) && [proven || !ended ? "Proof" : "Until it was heard", "bad", proven ?? ended],
    (proven || !lost) && ["Restart", "busy", ended],
  ].filter(Boolean);
  const phase = ([name, tone, end], n) => {
    const length = end && Math.max(end - (marks[n - 1]?.[2] ?? began), 0);
    return html`<li class=${tone} style=${{ flexGrow: 1 + 100 * (length ?? 0) }}><strong>${name}</strong> ${end ? duration(length) : "not over"}</li>`;
  };
  return html`<ol class="phases" aria-label="Phases">${marks.map(phase)}</ol>`;
}
