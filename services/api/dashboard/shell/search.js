// One search over everything that has a name.

import { go, href } from "../core/route.js";
import { closeDialog, store } from "../core/store.js";
import { html, useLayoutEffect, useMemo, usePool, useState } from "../core/ui.js";
import { number } from "../core/words.js";
import { Badge, HostBadge, Modal, VmBadge } from "../parts/basics.js";
import { SECTIONS } from "../views/index.js";

const MOST = 12;

const plain = (item) => html`<${Badge} word=${item.state} />`;
const ofVm = (vm) => [vm.host && `on ${vm.host}`, html`<${VmBadge} vm=${vm} />`];

/** Each kind: its name, its items, the link to one, and what is shown beside it. */
const kindsIn = (pool) => [
  [
    "Host",
    pool.hostList,
    (each) => href("hosts", each.name),
    (host) => html`<${HostBadge} host=${host} />`,
  ],
  ["VM", pool.vmList, (each) => href("vms", each.name), ofVm],
  ["VM", pool.unprotected, (each) => href("vms", each.name), ofVm],
  [
    "Tenant",
    pool.tenants.map((name) => ({ name })),
    (each) => href("vms", null, { tenant: each.name }),
  ],
  ["Rule", pool.rules.values(), (each) => href("rules", each.name), plain],
  ["Lease", pool.leases.values(), (each) => href("leases", each.name), plain],
  [
    "View",
    Object.values(SECTIONS)
      .flat()
      .map(([view, name]) => ({ view, name })),
    (each) => href(each.view),
  ],
];

/** Whole names first, then those that begin with the text, then those that have it. */
function find(pool, typed) {
  const text = typed.trim().toLowerCase();
  const ranks = [[], [], []];
  let count = 0;
  for (const [kind, items, link, aside] of kindsIn(pool)) {
    for (const item of text || kind === "View" ? items : []) {
      const index = item.name.toLowerCase().indexOf(text);
      if (index < 0) continue;
      const rank = ranks[index > 0 ? 2 : item.name.length === text.length ? 0 : 1];
      if (rank.length < MOST)
        rank.push({ kind, name: item.name, link: link(item), aside: aside?.(item) });
      count += 1;
    }
  }
  const found = ranks.flat().slice(0, MOST);
  if (count > MOST && text)
    found.push({
      kind: "List",
      name: `All VMs with “${text}”`,
      link: href("vms", null, { q: text }),
    });
  if (text)
    found.push({ kind: "Log", name: `Entries with “${text}”`, link: href("log", null, { text }) });
  return { found, count };
}

export function Search() {
  const pool = usePool() ?? store.live;
  const [typed, setTyped] = useState("");
  const [wanted, setWanted] = useState(0);
  const { found, count } = useMemo(() => find(pool, typed), [pool, typed]);
  const active = Math.min(wanted, found.length - 1);
  useLayoutEffect(() => {
    document.getElementById(`found-${active}`)?.scrollIntoView({ block: "nearest" });
  }, [active]);

  function choose({ link }) {
    closeDialog();
    go(link);
    // Once it has closed, and also if the view stays the same.
    setTimeout(() => document.querySelector("main").focus({ preventScroll: true }));
  }
  function onKeyDown(event) {
    const step = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    if (step) setWanted((active + step) % found.length);
    else if (event.key === "Enter") choose(found[active]);
    else return;
    event.preventDefault();
  }
  function onInput(event) {
    setTyped(event.target.value);
    setWanted(0);
  }
  const option = (each, n) => html`
    <li id="found-${n}" role="option" aria-selected=${String(n === active)} onClick=${() => choose(each)}>
      <small>${each.kind}</small><strong>${each.name}</strong><span>${each.aside}</span>
    </li>
  `;

  return html`
    <${Modal} label="Search" onDismiss=${closeDialog}>
      <div class="search">
        <input
          role="combobox" aria-label="Search" aria-expanded="true" aria-controls="found" aria-activedescendant="found-${active}"
          placeholder="A VM, host, tenant, rule or lease" autocomplete="off" autocapitalize="off" spellcheck=${false}
          value=${typed} onInput=${onInput} onKeyDown=${onKeyDown}
        />
        <button type="button" onClick=${closeDialog}>Close</button>
      </div>
      <ul id="found" role="listbox" aria-label="Results">${found.map(option)}</ul>
      <small role="status">${typed.trim() && `${number(count)} found. `}Arrows choose, and Enter opens.</small>
    <//>
  `;
}
