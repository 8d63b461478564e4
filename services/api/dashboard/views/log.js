import { useEntries, useQuery } from "../core/query.js";
import { href, hrefWith } from "../core/route.js";
import { html, usePool, useState } from "../core/ui.js";
import { counted, listing, number } from "../core/words.js";
import { Card, Columns, Facts, Link, Loaded, Note, Page, Time } from "../parts/basics.js";
import { ChoiceFilter, Filters, TextFilter, TimeFilter } from "../parts/filters.js";
import { linesOf, Timeline, Why } from "../parts/history.js";
import { Archived } from "../shell/time-bar.js";

const PAGE = 50;

/** Each kind's name, and the types of event in it. */
export const KINDS = {
  commands: ["Commands", "command"],
  failures: ["Failures", "op.failed host.lost resource.hung failure failures"],
  alerts: ["Alerts", "alert"],
  fencing: ["Fencing", "fence host.fenced device watchdog slot slots quarantine power-on"],
  hosts: ["Hosts", "host agent storage uplinks"],
  vms: ["VMs", "resource order migration definition search autostart"],
  plans: ["Plans", "plan step action"],
  pool: ["Declarations", "pool rule lease mode"],
  control: ["Control plane", "leader history site"],
};

export function LogView({ params }) {
  const { text, name, actor, since, until, plan, kind, before } = params;
  const type = KINDS[kind]?.[1].split(" ") ?? kind;
  const query = useEntries(
    { text, name: name?.trim(), actor: actor?.trim(), since, until, plan, type },
    PAGE,
    parseInt(before) || null,
  );
  const extent = useQuery("log/extent", {}, 0);
  const kinds = {
    "": "Any",
    ...Object.fromEntries(Object.entries(KINDS).map(([key, [label]]) => [key, label])),
  };
  const page = ({ entries, more }) => html`
    <${Timeline} lines=${linesOf(entries)} empty="No entry matches." />
    <nav class="pager" aria-label="Pages of the log">
      ${before && html`<a class="button" href=${hrefWith({ before: null })}>Newest</a>`}
      ${more && html`<a class="button" href=${hrefWith({ before: entries.at(-1).position })}>Older</a>`}
    </nav>
    ${!more && html`<${Archived} extent=${extent.data} />`}
  `;
  return html`
    <${Page} title="Log" lead="Everything that the pool saw, decided and was told, newest first.">
      <${Verification} />
      <${Card}>
        <${Filters}>
          <${TextFilter} label="Words" param="text" delayMs=${250} />
          <${TextFilter} label="Name" param="name" delayMs=${250} />
          <${ChoiceFilter} label="Kind" param="kind" options=${kinds} />
          <${TextFilter} label="Person" param="actor" delayMs=${250} />
          <${TimeFilter} label="From" param="since" /><${TimeFilter} label="To" param="until" />
          ${plan && html`<${TextFilter} label="Plan" param="plan" delayMs=${250} />`}
        <//>
        <${Loaded} query=${query}>${page}<//>
      <//>
    <//>
  `;
}

function Verification() {
  const [round, setRound] = useState(0);
  const { data: report, problem, fresh } = useQuery("verify", {}, round);
  function said() {
    if (!fresh) return ["quiet", "Verifying the chain…"];
    if (problem) return ["warn", `The chain could not be checked: ${problem.message}`];
    if (!report.ok)
      return [
        "bad",
        html`<strong>The log does not verify.</strong>${report.faults.slice(0, 5).map((fault) => html`<p>${fault.code}: ${fault.message}</p>`)}`,
      ];
    if (!report.position)
      return ["quiet", "Nothing has been logged, so there is nothing to verify."];
    const archived =
      report.base > 0 &&
      ` A snapshot stood for entries 1 to ${number(report.base)}, which only the archives prove.`;
    return [
      "good",
      html`
        <strong>The chain verifies</strong> up to entry ${number(report.position)}. Checked over ${counted(report.events, "event")}: ${listing(report.checked)}.${archived}
        <p><small>Head <code>${report.head}</code></small></p>
      `,
    ];
  }
  const [tone, words] = said();
  return html`
    <div id="verification" role="status">
      <${Note} tone=${tone}><div>${words}</div><button type="button" onClick=${() => setRound(round + 1)}>Verify again</button><//>
    </div>
  `;
}

export function EntryPage({ name }) {
  const position = parseInt(name) || 0;
  const { hosts, vms } = usePool();
  const query = useQuery(
    "log",
    { after: Math.max(position - 1, 0), before: position + 1, first: 1, brief: true },
    0,
  );
  const why = useQuery("why/entry", { position }, 0);
  const entry = query.data?.entries[0];
  const up = ["log", "Log"];
  if (!entry)
    return html`<${Page} title="Entry ${name}" up=${up}><${Loaded} query=${why}>${() => null}<//><//>`;

  const { event } = entry;
  const facts = {
    When: html`<${Time} at=${event.at} />`,
    Type: event.type,
    By: event.actor ?? "the controller",
    Reason: event.reason,
    Host: hosts.has(event.host) && html`<${Link} to="hosts" name=${event.host} />`,
    VM: vms.has(event.resource) && html`<${Link} to="vms" name=${event.resource} />`,
    Plan: event.plan > 0 && html`<${Link} to="plans" name=${event.plan} />`,
  };
  const then = html`<a class="button" href=${href("", null, { at: position })}>See the pool at this moment</a>`;
  return html`
    <${Page} title="Entry ${position}" up=${up} lead=${entry.sentence} actions=${then}>
      <${Columns}
        main=${html`<${Card} title="Details"><${Facts} of=${facts} /><//><${Card} title="As it is stored"><pre>${JSON.stringify(event, null, 2)}</pre><//>`}
        side=${html`<${Why} query=${why} />`}
      />
    <//>
  `;
}
