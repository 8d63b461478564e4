// Each host as a card, with what it holds.

import { hostTone, isHostTroubled, isTroubled, orderOf } from "../core/pool.js";
import { href } from "../core/route.js";
import { html, usePool } from "../core/ui.js";
import { counted, number, size } from "../core/words.js";
import { Empty, HostBadge, Meter, useSome, vmTone } from "./basics.js";

const FEW_HOSTS = 24;
const MOST_VMS = 30;

const rank = (host) => (isHostTroubled(host) ? 0 : host.service === "open" ? 2 : 1);
const byName = (a, b) => (orderOf(a) < orderOf(b) ? -1 : 1);

/** `preview` has the hosts that would be `gone`, and the `steps` that would follow. */
export function HostMap({ hosts, preview = null }) {
  const crowded = hosts.length > FEW_HOSTS;
  const ordered = hosts.toSorted((a, b) => (crowded && rank(a) - rank(b)) || byName(a, b));
  const [shown, more] = useSome(ordered, 96);
  const arriving = Map.groupBy(preview?.steps ?? [], (step) => step.to);
  if (!hosts.length) return html`<${Empty}>No host to show.<//>`;
  const card = (host) => html`
    <${HostCard} key=${host.name} host=${host} brief=${crowded} arriving=${arriving.get(host.name) ?? []} gone=${preview?.gone.includes(host.name)} />
  `;
  const longest = Math.max(...shown.map((host) => host.name.length));
  const style = { "--longest-name": `${Math.min(longest + 10, 44)}ch` };
  return html`<ul class="map ${crowded ? "crowded" : ""}" style=${style}>${shown.map(card)}</ul>${more}`;
}

function HostCard({ host, brief, arriving, gone }) {
  const pool = usePool();
  const held = pool.on(host.name).filter((vm) => !brief || isTroubled(vm));
  const vms = held.toSorted(
    (a, b) => isTroubled(b) - isTroubled(a) || b.memory - a.memory || byName(a, b),
  );
  const strangers = brief
    ? []
    : Object.keys(host.unprotected).filter((name) => host.unprotected[name] === "running");
  const most = brief ? 3 : MOST_VMS;
  const ghosts = arriving.map((step) => pool.vms.get(step.resource)).filter(Boolean);
  const used = host.memory_used + ghosts.reduce((sum, vm) => sum + vm.memory, 0);
  // Search and the host's own page reach every VM, so these are no stops for the Tab key.
  const chip = (name, look, note) => html`
    <a class="chip ${look}" tabindex="-1" href=${href("vms", name)}>${name}${note && html` <small>${note}</small>`}</a>
  `;
  const noteOf = (vm) =>
    vm.state !== "running" ? vm.state : vm.last_failure > 0 && "had failures";
  const lookOf = (vm) => (noteOf(vm) ? vmTone(vm).replace("good", "warn") : `tier-${vm.ha}`);
  return html`
    <li class="host ${hostTone(host)} ${gone ? "gone" : ""}" data-host=${host.name}>
      <div class="host-head">
        <a href=${href("hosts", host.name)}>${host.name}</a>
        ${gone ? html`<span class="badge quiet">taken out</span>` : html`<${HostBadge} host=${host} />`}
      </div>
      <${Meter} label="Memory in use" value=${host.memory ? used : 0} most=${host.memory} />
      <small>
        ${counted(host.resources, "VM")} · ${size(used)}${host.memory ? ` of ${size(host.memory)}` : ""}${host.lease && ` · lease ${host.lease}`}
      </small>
      ${host.reason && html`<small class="reason">${host.reason}</small>`}
      <div class="chips">
        ${vms.slice(0, most).map((vm) => chip(vm.name, gone ? "leaving" : lookOf(vm), noteOf(vm)))}
        ${vms.length > most && html`<small>and ${number(vms.length - most)} more</small>`}
        ${strangers.slice(0, most).map((name) => chip(name, "stranger", "unprotected"))}
        ${ghosts.map((vm) => chip(vm.name, "ghost", "arrives"))}
      </div>
    </li>
  `;
}

export const Legend = () => html`
  <p class="legend">
    <span class="chip tier-restart">restart</span>
    <span class="chip tier-best-effort">best effort</span>
    <span class="chip tier-none">not restarted</span>
  </p>
`;
