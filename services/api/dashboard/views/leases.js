import { Actions, Do } from "../actions/buttons.js";
import { releaseLease } from "../actions/catalog.js";
import { editLease, newLease, pairsText } from "../actions/terms.js";
import { covers, orderOf } from "../core/pool.js";
import { useQuery } from "../core/query.js";
import { html, useMemo, usePool } from "../core/ui.js";
import { counted } from "../core/words.js";
import { Alerts } from "../parts/alerts.js";
import { Badge, Card, Columns, Facts, Link, Links, Page, Time } from "../parts/basics.js";
import { Recent, Why } from "../parts/history.js";
import { Table } from "../parts/table.js";
import { VmTable } from "../parts/vm-table.js";
import { Missing } from "./missing.js";

const tenantsOf = (lease) => html`<span><${Links} to="tenants" names=${lease.tenants} /></span>`;
const hostsOf = (lease) =>
  lease.hosts.length > 0 && html`<span><${Links} to="hosts" names=${lease.hosts} /></span>`;
const startOf = (lease) => lease.start && html`<${Time} at=${lease.start} />`;
const endOf = (lease) => (lease.end ? html`<${Time} at=${lease.end} />` : "when released");

const COLUMNS = [
  { title: "Name", by: orderOf, cell: (lease) => html`<${Link} to="leases" name=${lease.name} />` },
  {
    title: "State",
    by: (lease) => lease.state,
    cell: (lease) => html`<${Badge} word=${lease.state} />`,
  },
  { title: "Tenants", cell: tenantsOf },
  { title: "Hosts", cell: hostsOf },
  { title: "Start", by: (lease) => lease.start ?? 0, cell: startOf },
  { title: "End", by: (lease) => lease.end ?? Infinity, cell: endOf },
];

export function LeasesView() {
  const leases = [...usePool().leases.values()];
  return html`
    <${Page} title="Leases" lead=${counted(leases.length, "lease")} actions=${html`<${Actions}><${Do} action=${newLease()} primary /><//>`}>
      <${Card}><${Table} label="Leases" columns=${COLUMNS} rows=${leases} sort="Name" empty="No leases yet. A lease reserves whole hosts for a tenant." /><//>
    <//>
  `;
}

export function LeasePage({ name }) {
  const pool = usePool();
  const lease = pool.leases.get(name);
  const about = useQuery(lease ? "why/lease" : null, { name, at: pool.moment });
  const vms = useMemo(
    () => pool.vmList.filter((vm) => lease?.tenants.some((tenant) => covers(tenant, vm.tenant))),
    [pool],
  );
  if (!lease) return html`<${Missing} kind="lease" name=${name} />`;
  const { count, match } = about.data?.spec ?? {};
  const ended = lease.state === "ended" && "It has ended. Make a new lease of this name.";
  const facts = {
    "Tenants": tenantsOf(lease),
    "Hosts": hostsOf(lease),
    "Asks for": count && `${counted(count, "host")}${match ? ` with ${pairsText(match)}` : ""}`,
    "The tenants run": lease.confine ? "only on these hosts" : "on shared hosts too",
    "Start": startOf(lease),
    "End": endOf(lease),
  };
  const actions = [editLease, releaseLease].map(
    (each) => html`<${Do} action=${each(name)} unless=${ended} />`,
  );
  return html`
    <${Page} title=${name} up=${["leases", "Leases"]} badge=${html`<${Badge} word=${lease.state} />`} actions=${html`<${Actions}>${actions}<//>`}>
      <${Alerts} about="leases" name=${name} />
      <${Columns}
        main=${html`
          <${Card} title="Details"><${Facts} of=${facts} /><//>
          <${Card} title="VMs"><${VmTable} vms=${vms} without=${["vCPUs", "Failures", "HA"]} empty="Its tenants have no VMs." /><//>
        `}
        side=${html`<${Why} query=${about} /><${Recent} filters=${{ name }} />`}
      />
    <//>
  `;
}
