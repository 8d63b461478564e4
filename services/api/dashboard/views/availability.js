import { request } from "../core/api.js";
import { orderOf } from "../core/pool.js";
import { useQuery } from "../core/query.js";
import { href, hrefWith } from "../core/route.js";
import { notify } from "../core/store.js";
import { html, usePool } from "../core/ui.js";
import { counted, duration, iso, number, percent, timestamp } from "../core/words.js";
import { Card, Empty, Link, Loaded, Page, Stat, Tabs, TenantLink } from "../parts/basics.js";
import { ChoiceFilter, Filters, TextFilter, TimeFilter } from "../parts/filters.js";
import { Table } from "../parts/table.js";
import { Archived } from "../shell/time-bar.js";
import { useTicking } from "./incidents.js";
import { optionsOf } from "./vms.js";

const PERIODS = { 1: "24 hours", 7: "7 days", 30: "30 days", 90: "90 days", 365: "A year" };

const downtimeOf = (share) => `${share.exact ? "" : "about "}${duration(share.downtime)}`;

const FIGURES = [
  {
    title: "Availability",
    numeric: true,
    by: (each) => each.availability,
    cell: (each) => percent(each.availability),
  },
  {
    title: "Downtime",
    numeric: true,
    by: (each) => each.downtime,
    cell: (each) => each.downtime && downtimeOf(each),
  },
  { title: "Outages", numeric: true, by: (each) => each.outages, cell: (each) => each.outages },
  {
    title: "Meant to run",
    numeric: true,
    by: (each) => each.expected,
    cell: (each) => duration(each.expected),
  },
];
const TENANTS = [
  {
    title: "Tenant",
    by: orderOf,
    cell: ({ name }) => html`<a href=${hrefWith({ tenant: name })}>${name}</a>`,
  },
  ...FIGURES,
];
const VMS = [
  { title: "VM", by: orderOf, cell: ({ name }) => html`<${Link} to="vms" name=${name} />` },
  {
    title: "Tenant",
    by: (each) => each.tenant ?? "~",
    cell: ({ tenant }) => tenant && html`<${TenantLink} name=${tenant} />`,
  },
  ...FIGURES,
];

export function AvailabilityView({ params }) {
  const pool = usePool();
  const { tenant, resource } = params;
  const days = params.days in PERIODS ? params.days : "30";
  const until = params.until ?? (pool.past ? iso(pool.at) : null);
  const since =
    params.since ??
    (Date.parse(until) ? iso(Math.max(Date.parse(until) / 1000 - days * 86400, 0)) : `${days}d`);
  const asked = { since, until, tenant, resource };
  const query = useQuery("availability", asked, useTicking());
  const extent = useQuery("log/extent", {}, 0);
  const periods = Object.entries(PERIODS).map(([key, label]) => [
    label,
    hrefWith({ days: key, since: null, until: null }),
    !params.since && key === days,
  ]);
  return html`
    <${Page}
      title="Availability" lead="The share of the time that a VM ran, of the time that it was meant to."
      actions=${html`<button type="button" onClick=${() => download(asked)}>Download CSV</button>`}
    >
      <${Card}>
        <${Filters}>
          <${Tabs} label="Period" links=${periods} />
          <${TimeFilter} label="From" param="since" /><${TimeFilter} label="To" param="until" />
          <${ChoiceFilter} label="Tenant" param="tenant" options=${optionsOf(pool.tenants, "Any")} />
          <${TextFilter} label="VM" param="resource" delayMs=${250} />
        <//>
      <//>
      <${Loaded} query=${query}>${(report) => html`<${Report} ...${report} />`}<//>
      <${Archived} extent=${extent.data} />
    <//>
  `;
}

async function download(asked) {
  try {
    const file = URL.createObjectURL(await (await request("availability.csv", asked)).blob());
    Object.assign(document.createElement("a"), {
      href: file,
      download: "availability.csv",
    }).click();
    setTimeout(() => URL.revokeObjectURL(file), 60_000);
  } catch (problem) {
    notify(`The CSV could not be made: ${problem.message}`, { tone: "bad" });
  }
}

function Report({ since, until, total, tenants, resources, buckets }) {
  if (!resources.length)
    return html`<${Card}><${Empty}>The log has no VM that was meant to run in this period.<//><//>`;
  const hit = resources.filter((each) => each.outages).length;
  return html`
    <div class="stats">
      <${Stat} title="Availability" value=${percent(total.availability)}><small>Over ${counted(resources.length, "VM")}</small><//>
      <${Stat} title="Downtime" value=${downtimeOf(total)}><small>Of all VMs, added up</small><//>
      <${Stat} title="Outages" value=${number(total.outages)}><small>Of ${counted(hit, "VM")}</small><//>
      <${Stat} title="On record" value=${duration(until - since)}><small>Since ${timestamp(since)}</small><//>
    </div>
    <${Card} title="Downtime over the period"><${Chart} buckets=${buckets} /><//>
    ${tenants.length > 0 && html`<${Card} title="By tenant"><${Table} label="Tenants" id="t" columns=${TENANTS} rows=${tenants} sort="Availability" /><//>`}
    <${Card} title="By VM"><${Table} label="VMs" columns=${VMS} rows=${resources} sort="Availability" /><//>
  `;
}

/** A bar leads to the incidents of its stretch. */
function Chart({ buckets }) {
  const most = Math.max(...buckets.map((each) => each.downtime));
  const bar = ({ since, until, downtime }) => {
    if (!downtime) return html`<span></span>`;
    const words = `${duration(downtime)} of downtime from ${timestamp(since)} to ${timestamp(until)}`;
    const link = href("incidents", null, { since: iso(since), until: iso(until) });
    return html`<a href=${link} title=${words} aria-label=${words} style=${{ height: `${(100 * downtime) / most}%` }}></a>`;
  };
  return html`
    <figure class="chart">
      <small>${most ? duration(most) : "No downtime"}</small>
      <div class="bars">${buckets.map(bar)}</div>
      <figcaption>
        <small>${timestamp(buckets[0].since)}</small>
        <small>Each bar is ${duration(buckets[0].until - buckets[0].since)}</small>
        <small>${timestamp(buckets.at(-1).until)}</small>
      </figcaption>
    </figure>
  `;
}
