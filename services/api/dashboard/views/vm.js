// What is this VM doing?

import { Actions, Do } from "../actions/buttons.js";
import * as act from "../actions/catalog.js";
import { inOrder, move } from "../actions/move.js";
import { useQuery } from "../core/query.js";
import { href } from "../core/route.js";
import { html, usePool } from "../core/ui.js";
import { counted, size } from "../core/words.js";
import { Alerts } from "../parts/alerts.js";
import {
  Badge,
  Card,
  Columns,
  Facts,
  Link,
  Links,
  Loaded,
  Note,
  Page,
  TenantLink,
  Time,
  useSome,
  VmBadge,
} from "../parts/basics.js";
import { Recent, Why } from "../parts/history.js";
import { guestFacts, useLoads } from "../parts/load.js";
import { Migration, OpenPlans } from "../parts/plans.js";
import { Missing } from "./missing.js";

const UP = ["vms", "VMs"];
const TIERS = {
  "restart": "restarted; room is reserved",
  "best-effort": "restarted if room is left",
  "none": "not restarted",
};

export function VmPage({ name }) {
  const pool = usePool();
  if (pool.vms.has(name)) return html`<${Protected} vm=${pool.vms.get(name)} />`;
  const places = pool.unprotected.filter((domain) => domain.name === name);
  if (places.length) return html`<${Unprotected} name=${name} places=${places} />`;
  const renamed = pool.vmList.find((vm) => Object.hasOwn(vm.former_names, name));
  if (!renamed) return html`<${Missing} kind="VM" name=${name} />`;
  return html`<${Page} title=${name} up=${UP}><${Note}>It was renamed <${Link} to="vms" name=${renamed.name} />.<//><//>`;
}

const Unprotected = ({ name, places }) => html`
  <${Page} title=${name} up=${UP} badge=${html`<${Badge} word="unprotected" />`} actions=${html`<${Actions}><${Do} action=${act.protect(name)} primary /><//>`}>
    <${Note} tone="warn">This domain is not in the pool, so nothing restarts it if it or its host fails.<//>
    <${Card} title="Where it is">
      <ul class="rows pairs">${places.map((each) => html`<li><${Link} to="hosts" name=${each.host} /> <span>${each.reason}</span></li>`)}</ul>
    <//>
  <//>
`;

function Protected({ vm }) {
  const pool = usePool();
  const { name } = vm;
  const about = useQuery("why/resource", { name, at: pool.moment });
  const plans = pool.plans.filter((plan) => plan.steps.some((each) => each.step.resource === name));
  const where = vm.host && html`On <${Link} to="hosts" name=${vm.host} />${vm.reason && ": "}`;
  return html`
    <${Page} title=${name} up=${UP} badge=${html`<${VmBadge} vm=${vm} />`} lead=${[where, vm.reason]} actions=${html`<${VmActions} vm=${vm} />`}>
      <${Migration} name=${name} />
      <${Alerts} about="vms" name=${name} />
      <${Columns}
        main=${html`
          <${OpenPlans} plans=${plans} />
          <${Card} title="Details"><${Details} vm=${vm} about=${about.data} /><//>
          <${Card} title="Failures"><${Loaded} query=${about}>${(data) => html`<${Failures} ...${data} />`}<//><//>
          <${Destinations} vm=${vm} />
        `}
        side=${html`<${Why} query=${about} /><${Recent} filters=${{ resource: name }} all=${{ name }} />`}
      />
    <//>
  `;
}

function VmActions({ vm }) {
  const { name, state } = vm;
  const idle = state !== "running" && `${name} is ${state}, not running.`;
  const stopped = vm.wanted !== "started" || state === "stopped";
  return html`
    <${Actions}>
      ${stopped && html`<${Do} action=${act.start(name)} primary />`}
      ${state === "blocked" && !vm.host && html`<${Do} action=${act.startAsIs(name)} />`}
      <${Do} action=${move(name)} unless=${idle} />
      <${Do} action=${act.cleanup(name)} unless=${!vm.last_failure && `${name} has no failures.`} />
      <${Do} action=${act.rename(name)} />
      <${Do} action=${act.restart(name)} unless=${idle} />
      ${vm.wanted !== "stopped" && html`<${Do} action=${act.stop(name)} />`}
    <//>
  `;
}

function Details({ vm, about }) {
  const pool = usePool();
  const links = (to, names) => names?.length > 0 && html`<${Links} to=${to} names=${names} />`;
  const load = useLoads(vm.host).get(vm.host)?.guests[vm.name];
  const opener = useQuery(
    vm.driver === "libvirt" && vm.host && !pool.past ? "console" : null,
    { resource: vm.name },
    vm.host ?? "",
  );
  return html`
    <${Facts} of=${{
      "Meant to be": vm.wanted,
      "If its host fails": TIERS[vm.ha],
      "Size": `${size(vm.memory)}, ${counted(vm.cpus, "vCPU")}`,
      ...guestFacts(load),
      "Driver": vm.driver,
      "Tenant": vm.tenant && html`<${TenantLink} name=${vm.tenant} />`,
      "Going to": links("hosts", vm.to && [vm.to]),
      "Also seen on": links("hosts", vm.also_on),
      "Rules": links(
        "rules",
        pool.rulesOf(vm.name).map((rule) => rule.name),
      ),
      "Reservation": about?.spec.reservation,
      "Priority": about?.spec.priority,
      "Starts after": links("vms", about?.spec.after),
      "Storage": about?.storage.join(", "),
      "Former names": Object.keys(vm.former_names).join(", "),
      "Console": opener.data && html`<code>${opener.data.command.join(" ")}</code>`,
      "Look back": html`
        <a href=${href("incidents", null, { resource: vm.name })}>Its incidents</a>, <a href=${href("availability", null, { resource: vm.name })}>its availability</a>
      `,
    }} />
  `;
}

function Failures({ failures, next_failure, ruled_out }) {
  const failure = (each) => html`
    <li>
      <strong>${counted(each.count, `${each.op} failure`)}</strong> on <${Link} to="hosts" name=${each.host} /> <small>last at <${Time} at=${each.at} /></small>
      ${each.message && html`<p class="quoted">${each.message}</p>`}
      <${Facts} of=${{ "Led to": each.rung, "Next rung": each.next_rung }} />
    </li>
  `;
  const ban = ([host, why]) =>
    html`<li><${Badge} word="ruled out" tone="bad" /> <${Link} to="hosts" name=${host} /> ${why}</li>`;
  const [bans, more] = useSome(Object.entries(ruled_out), 10);
  return html`
    ${!failures.length && html`<p>None. A failed monitor would lead to: ${next_failure}.</p>`}
    <ul class="rows">${failures.map(failure)}${bans.map(ban)}</ul>${more}
  `;
}

function Destinations({ vm }) {
  const pool = usePool();
  const query = useQuery("destinations", { resource: vm.name, at: pool.moment });
  const [shown, more] = useSome(inOrder(query.data?.hosts ?? []), 8);
  const item = ({ host, standing, against }) => html`
    <li><${Badge} word=${against ?? "possible"} tone=${against ? "quiet" : "good"} /> <${Link} to="hosts" name=${host} /> ${standing}</li>
  `;
  return html`<${Card} title="Where it may run"><${Loaded} query=${query}>${() => html`<ul class="rows">${shown.map(item)}</ul>${more}`}<//><//>`;
}
