// Is all well?

import { Do } from "../actions/buttons.js";
import { rebalance } from "../actions/catalog.js";
import { isDown, isHostTroubled } from "../core/pool.js";
import { href } from "../core/route.js";
import { store } from "../core/store.js";
import { html, usePool } from "../core/ui.js";
import { counted, listing, number, size } from "../core/words.js";
import { Alerts } from "../parts/alerts.js";
import { Card, Columns, Link, Meter, Note, Page, Stat, VmBadge } from "../parts/basics.js";
import { Recent } from "../parts/history.js";
import { Advice } from "../parts/load.js";
import { HostMap, Legend } from "../parts/map.js";
import { OpenPlans } from "../parts/plans.js";
import { isStale } from "../shell/freshness.js";

const HIGHLIGHTS = [
  ...[
    "command",
    "alert.raised",
    "alert.cleared",
    "op.failed",
    "plan.made",
    "plan.ended",
    "migration.ended",
  ],
  ...["host.joined", "host.lost", "host.returned", "host.fenced", "leader", "lease"],
];
const sum = (items, of) => items.reduce((total, each) => total + of(each), 0);

export function Overview() {
  const pool = usePool();
  if (!pool.hosts.size) return html`<${Page} title="Overview"><${Alerts} /><${FirstSteps} /><//>`;
  return html`
    <${Page} title="Overview">
      <${Verdict} pool=${pool} />
      <${Figures} pool=${pool} />
      <${Alerts} />
      <${Columns}
        main=${html`<${Card} title="Hosts" aside=${html`<${Legend} />`}><${HostMap} hosts=${pool.hostList} /><//>`}
        side=${html`
          <${Troubled} vms=${pool.troubledVms} />
          <${OpenPlans} plans=${pool.plans} />
          <${Advised} pool=${pool} />
          <${Recent} title="Lately" filters=${{ type: HIGHLIGHTS }} all=${{}} count=${6} />
        `}
      />
    <//>
  `;
}

const FirstSteps = () => html`
  <${Card} title="This pool has no hosts yet">
    <p>Run <code>reberth init</code> on the first host and <code>reberth join</code> on the others. On a Redis of your own, start an agent on each, and use <code>reberth adopt</code> and <code>reberth apply</code>.</p>
  <//>
`;

function Verdict({ pool }) {
  const wishes = [...pool.rules.values()].filter((rule) => rule.broken);
  const exposed = pool.unprotected.filter((domain) => domain.reason === "running");
  const down = pool.troubledVms.filter(isDown).length;
  const some = (count, noun, words, ...to) =>
    count > 0 && html`<a href=${href(...to)}>${counted(count, noun)} ${words}</a>`;
  const wrong = [
    !pool.past && isStale() && "this page is stale",
    pool.alerts.length > 0 && counted(pool.alerts.length, "alert"),
    some(pool.hostList.filter(isHostTroubled).length, "host", "in trouble", "hosts", null, {
      state: "trouble",
    }),
    some(down, "VM", "not known to run", "vms", null, { state: "trouble" }),
  ].filter(Boolean);
  const notable = [
    pool.mode === "observe" &&
      html`<a href=${href("pool")}>the pool only observes, so nothing fails over</a>`,
    some(pool.troubledVms.length - down, "VM", "with failures", "vms", null, { state: "trouble" }),
    some(exposed.length, "running VM", "unprotected", "vms", null, { state: "unprotected" }),
    some(wishes.length, "soft rule", "not met", "rules"),
  ].filter(Boolean);
  const [tone, words] = wrong.length
    ? ["bad", "The pool needs attention."]
    : notable.length
      ? ["warn", "Nothing is down."]
      : ["good", "All is well."];
  return html`
    <div id="verdict">
      <${Note} tone=${tone}><strong>${words}</strong>${[...wrong, ...notable].map((each) => html`<span>${each}</span>`)}<//>
    </div>
  `;
}

function Figures({ pool }) {
  const up = pool.hostList.filter((host) => host.state === "up");
  const running = sum(["running", "migrating"], (state) => pool.vmCounts.get(state)?.length ?? 0);
  const sized = up.filter((host) => host.memory);
  const [used, all] = [sum(sized, (host) => host.memory_used), sum(sized, (host) => host.memory)];
  const rest = (groups, usual) =>
    [...groups]
      .filter(([state]) => state !== usual)
      .map(([state, items]) => `${number(items.length)} ${state}`)
      .join(", ");
  const hostStates = Map.groupBy(pool.hostList, (host) =>
    host.state === "up" && host.service !== "open" ? host.service : host.state,
  );
  return html`
    <div class="stats">
      <${Stat} title="Hosts" to=${href("hosts")} value=${number(up.length)} unit="of ${number(pool.hosts.size)} up">
        <${Meter} label="Up" value=${up.length} most=${pool.hosts.size} tone="good" />
        <small>${rest(hostStates, "up") || "All are open to work"}</small>
      <//>
      <${Stat} title="VMs" to=${href("vms")} value=${number(running)} unit="of ${number(pool.vms.size)} running">
        <${Meter} label="Running" value=${running} most=${pool.vms.size} tone="good" />
        <small>${rest(pool.vmCounts, "running") || "Nothing is waiting"}</small>
      <//>
      <${Stat} title="Memory" value=${all ? `${Math.round((100 * used) / all)}%` : "–"} unit="in use">
        <${Meter} label="In use" value=${used} most=${all} />
        <small>${size(Math.max(all - used, 0))} free on hosts that are up</small>
      <//>
      <${Tolerance} pool=${pool} />
    </div>
  `;
}

function Tolerance({ pool }) {
  const found = !pool.past && !isStale() && store.pulse.vitals?.tolerance;
  if (!found) {
    const why = pool.past ? "The log does not record it" : "The leader has not worked it out";
    return html`<${Stat} title="Room for" value="–" unit="host failures"><small>${why}</small><//>`;
  }
  const { at_least: least, at_most: most, witness } = found;
  const met = least >= pool.tolerate;
  const tooMuch =
    witness &&
    html`; <a href=${href("what-if", null, { hosts: witness.join(" ") })}>losing ${listing(witness, 2)}</a> is too much`;
  return html`
    <${Stat} title="Room for" value=${least === most ? least : `${least}+`} unit=${least === 1 ? "host failure" : "host failures"}>
      <${Meter} label="Of the target" value=${met ? Math.sign(least) : least} most=${met ? 1 : pool.tolerate} tone=${met ? "good" : "bad"} />
      <small>The target is ${pool.tolerate}${tooMuch}</small>
    <//>
  `;
}

function Troubled({ vms }) {
  const item = (vm) =>
    html`<li key=${vm.name}><${Link} to="vms" name=${vm.name} /> <${VmBadge} vm=${vm} /><p>${vm.reason}</p></li>`;
  const all = html`<a href=${href("vms", null, { state: "trouble" })}>All ${number(vms.length)}</a>`;
  const worst = vms.toSorted((a, b) => isDown(b) - isDown(a)).slice(0, 5);
  return (
    vms.length > 0 &&
    html`<${Card} title="VMs in trouble" aside=${all}><ul class="rows">${worst.map(item)}</ul><//>`
  );
}

function Advised({ pool }) {
  const moves = (!pool.past && !isStale() && store.pulse.vitals?.advice) || [];
  return (
    moves.length > 0 &&
    html`<${Card} title="Advised moves" aside=${html`<${Do} action=${rebalance()} />`}><${Advice} moves=${moves} /><//>`
  );
}
