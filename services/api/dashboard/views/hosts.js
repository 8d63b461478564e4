import { Actions, Do } from "../actions/buttons.js";
import * as act from "../actions/catalog.js";
import { pairsText } from "../actions/terms.js";
import { isHostTroubled, orderOf } from "../core/pool.js";
import { useQuery } from "../core/query.js";
import { href, hrefWith } from "../core/route.js";
import { store } from "../core/store.js";
import { html, useMemo, usePool } from "../core/ui.js";
import { counted, duration, listing, number, size } from "../core/words.js";
import { Alerts } from "../parts/alerts.js";
import {
  Badge,
  Card,
  Columns,
  Empty,
  Facts,
  HostBadge,
  Link,
  Loaded,
  Meter,
  Note,
  Page,
  Tabs,
} from "../parts/basics.js";
import { ChoiceFilter, Filters, hasWords, TextFilter } from "../parts/filters.js";
import { Recent, Why } from "../parts/history.js";
import { hostFacts, percent, shareOf, useLoads } from "../parts/load.js";
import { HostMap } from "../parts/map.js";
import { OpenPlans } from "../parts/plans.js";
import { Table } from "../parts/table.js";
import { VmTable } from "../parts/vm-table.js";
import { Missing } from "./missing.js";
import { optionsOf } from "./vms.js";

const STATES =
  "up lost fenced isolated quarantined unknown cordoned draining maintenance standby".split(" ");
const VERDICTS = {
  trusted: "It has read on while the host was heard, so its “off” is proof.",
  misreads: "It read off while the host ran, so it proves nothing.",
  miswired: "The host outlived a drill, so it switches some other machine.",
  untested: "It has yet to be read as on.",
};

const memoryOf = (host) =>
  `${size(host.memory_used)}${host.memory ? ` of ${size(host.memory)}` : ""}`;
const cpusOf = (host) =>
  `${number(host.cpus_used)}${host.cpus ? ` on ${counted(host.cpus, "CPU")}` : ""}`;

const COLUMNS = [
  { title: "Name", by: orderOf, cell: (host) => html`<${Link} to="hosts" name=${host.name} />` },
  {
    title: "State",
    by: (host) => `${isHostTroubled(host) ? 0 : 1}${host.state}${host.service}`,
    cell: (host) =>
      html`<${HostBadge} host=${host} />${host.reason && html`<small class="reason">${host.reason}</small>`}`,
  },
  {
    title: "VMs",
    numeric: true,
    by: (host) => host.resources,
    cell: (host) => number(host.resources),
  },
  {
    title: "Memory",
    numeric: true,
    by: (host) => host.memory_used / (host.memory || Infinity),
    cell: memoryOf,
  },
  { title: "vCPUs", numeric: true, by: (host) => host.cpus_used, cell: cpusOf },
  {
    title: "CPU demand",
    numeric: true,
    by: (host) => shareOf(host.load),
    cell: (host) => host.load && percent(shareOf(host.load)),
  },
  { title: "Labels", by: (host) => pairsText(host.labels), cell: (host) => pairsText(host.labels) },
  {
    title: "Lease",
    by: (host) => host.lease ?? "~",
    cell: (host) => host.lease && html`<${Link} to="leases" name=${host.lease} />`,
  },
  { title: "Agent", by: (host) => host.version, cell: (host) => host.version },
];

export function HostsView({ params: { q, state, as } }) {
  const pool = usePool();
  const hosts = useMemo(() => {
    const fits = hasWords(q);
    const inState = (host) =>
      !state ||
      (state === "trouble" ? isHostTroubled(host) : [host.state, host.service].includes(state));
    return pool.hostList.filter(
      (host) => inState(host) && fits(`${host.name} ${pairsText(host.labels)} ${host.lease ?? ""}`),
    );
  }, [pool, q, state]);
  const loads = useLoads();
  const rows = hosts.map((host) => ({ ...host, load: loads.get(host.name) }));
  const tabs = [
    ["Table", hrefWith({ as: null }), as !== "map"],
    ["Map", hrefWith({ as: "map" }), as === "map"],
  ];
  return html`
    <${Page} title="Hosts" lead=${counted(hosts.length, "host")} actions=${html`<${Actions}><${Do} action=${act.rebalance()} /><//>`}>
      <${Card}>
        <${Filters}>
          <${TextFilter} label="Name, label or lease" param="q" />
          <${ChoiceFilter} label="State" param="state" options=${{ "": "", "trouble": "In trouble", ...optionsOf(STATES, "Any") }} />
          <${Tabs} label="Layout" links=${tabs} />
        <//>
        ${as === "map" ? html`<${HostMap} hosts=${hosts} />` : html`<${Table} label="Hosts" columns=${COLUMNS} rows=${rows} sort="Name" empty="No host to show." />`}
      <//>
    <//>
  `;
}

export function HostPage({ name }) {
  const pool = usePool();
  const host = pool.hosts.get(name);
  const about = useQuery(host ? "why/host" : null, { name, at: pool.moment });
  if (!host) return html`<${Missing} kind="host" name=${name} />`;
  const vms = [...pool.on(name), ...pool.unprotected.filter((domain) => domain.host === name)];
  const plans = pool.plans.filter((plan) =>
    plan.steps.some(({ step }) => step.from === name || step.to === name),
  );
  const card = (title, Part) =>
    html`<${Card} title=${title}><${Loaded} query=${about}>${(data) => html`<${Part} ...${data} />`}<//><//>`;
  return html`
    <${Page} title=${name} up=${["hosts", "Hosts"]} badge=${html`<${HostBadge} host=${host} />`} lead=${host.reason} actions=${html`<${HostActions} host=${host} claims=${about.data?.claims} />`}>
      <${Alerts} about="hosts" name=${name} />
      <${Columns}
        main=${html`
          <${OpenPlans} plans=${plans} />
          <${Card} title="Details"><${Details} host=${host} /><//>
          <${Card} title="VMs"><${VmTable} vms=${vms} without=${["Host", "vCPUs", "Failures"]} empty="It holds nothing." /><//>
          ${card("Fencing", Fencing)}${card("Storage and uplinks", Connections)}
        `}
        side=${html`<${Why} query=${about} /><${Recent} filters=${{ host: name }} all=${{ name }} />`}
      />
    <//>
  `;
}

function HostActions({ host, claims }) {
  const pool = usePool();
  const { name, state, service } = host;
  const off = state === "fenced" && `${name} is proven off already.`;
  return html`
    <${Actions}>
      ${!pool.past && html`<a class="button" href=${href("what-if", null, { hosts: name })}>What if it fails?</a>`}
      ${service !== "open" && html`<${Do} action=${act.undrain(name)} primary />`}
      ${service === "open" && html`<${Do} action=${act.cordon(name)} />`}
      ${!host.maintenance && html`<${Do} action=${act.drain([name], pool)} />`}
      ${state === "up" && !host.resources && html`<${Do} action=${act.drill(name)} />`}
      <${Do} action=${act.fence(name, pool)} unless=${off} />
      ${state !== "up" && html`<${Do} action=${act.confirmOff(name)} unless=${off} />`}
      ${claims > 0 && html`<${Do} action=${act.releaseClaims(name)} />`}
    <//>
  `;
}

function Details({ host }) {
  const gap = !usePool().past && store.pulse.vitals?.worst_gaps[host.name];
  const load = useLoads(host.name).get(host.name);
  return html`
    <${Facts} of=${{
      "Memory": html`${memoryOf(host)}${host.memory > 0 && html`<${Meter} label="In use" value=${host.memory_used} most=${host.memory} />`}`,
      "vCPUs": cpusOf(host),
      ...hostFacts(load),
      "Labels": pairsText(host.labels),
      "Lease": host.lease && html`<${Link} to="leases" name=${host.lease} />`,
      "Agent": [host.version, host.boot && `boot ${host.boot}`, listing(host.drivers)]
        .filter(Boolean)
        .join(", "),
      "Longest silence": gap && duration(gap),
      "Look back": html`<a href=${href("incidents", null, { host: host.name })}>Its incidents</a>`,
    }} />
  `;
}

function Fencing({ status, devices, watchdog, can_fence }) {
  const device = ({ level, agent, address, verdict, usable }) => html`
    <li>
      <strong>Level ${level}: ${agent}</strong> <${Badge} word=${verdict ?? "untested"} /> ${!usable && html`<${Badge} word="not used" tone="bad" />`}
      <p>${[pairsText(address), VERDICTS[verdict ?? "untested"]].filter(Boolean).join(". ")}</p>
    </li>
  `;
  return html`
    ${!can_fence && html`<${Note} tone="warn">Nothing can prove this host off. If it falls silent, its VMs wait until it reboots or you confirm it off.<//>`}
    <ul class="rows">
      ${devices.map(device)}
      ${watchdog && html`<li><strong>Watchdog ${watchdog}</strong> <${Badge} word=${status.watchdog ?? "not armed"} tone=${status.watchdog === "armed" ? "good" : "quiet"} /></li>`}
    </ul>
  `;
}

function Connections({ status, storage, uplinks }) {
  const heard = status.state === "up"; // Otherwise the last verdicts say nothing of now.
  const item = (each) => html`
    <li>
      <strong>Storage ${each.name}</strong> <${Badge} word=${heard ? each.standing : "unknown"} />
      <p>${[each.place, each.slot ? "its slot is in use" : "its slot is not in use", each.evidence].filter(Boolean).join("; ")}</p>
    </li>
  `;
  const word = heard ? (uplinks.standing ?? "none reported down") : "unknown";
  const watched = uplinks.declared
    ? uplinks.declared.join(", ") || "none is watched"
    : "the bridges that its guests use";
  return html`
    <ul class="rows">
      ${storage.map(item)}
      <li><strong>Uplinks</strong> <${Badge} word=${word} /><p>${[watched, uplinks.evidence].filter(Boolean).join("; ")}</p></li>
    </ul>
    ${!storage.length && html`<${Empty}>No shared storage is declared for it, so it has no storage heartbeat.<//>`}
  `;
}
