// The small pieces that every view is made of.

import { hostTone, isDown } from "../core/pool.js";
import { href } from "../core/route.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../core/ui.js";
import { capital, iso, number, timestamp } from "../core/words.js";

const TONES = {
  good: "running up enabled active done trusted well recovered never-down",
  busy: "starting stopping migrating open ordered future",
  warn: "pending unknown paused unprotected waiting ineffective incomplete failing absent shared",
  bad: "blocked contradictory failed lost misreads miswired",
};
const toneOf = (word) =>
  Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(word)) ?? "quiet";

export const vmTone = (vm) => (vm.state === "stopped" && isDown(vm) ? "bad" : toneOf(vm.state));

export const Badge = ({ word, tone = toneOf(word) }) =>
  html`<span class="badge ${tone}">${word}</span>`;
export const VmBadge = ({ vm }) => html`<${Badge} word=${vm.state} tone=${vmTone(vm)} />`;

export function HostBadge({ host }) {
  const word = host.service === "open" ? host.state : `${host.state}, ${host.service}`;
  return html`<${Badge} word=${word} tone=${hostTone(host)} />`;
}

export const Time = ({ at }) => html`<time datetime=${iso(at)}>${timestamp(at)}</time>`;

export const Link = ({ to, name }) => name && html`<a href=${href(to, name)}>${name}</a>`;
export const TenantLink = ({ name }) =>
  name && html`<a href=${href("vms", null, { tenant: name })}>${name}</a>`;

export function Links({ to, names, most = 12 }) {
  const link = (name) =>
    to === "tenants"
      ? html`<${TenantLink} name=${name} />`
      : html`<${Link} to=${to} name=${name} />`;
  const rest = names.length - most;
  return [
    names.slice(0, most).map((name, n) => [n > 0 && ", ", link(name)]),
    rest > 0 && ` and ${number(rest)} more`,
  ];
}

export function Page({ title, badge, up, actions, lead, children }) {
  useEffect(() => {
    document.title = `${title} · Reberth`;
  }, [title]);
  return html`
    <div class="page-head">
      <div>
        ${up && html`<a class="up" href=${href(up[0])}>${up[1]}</a>`}
        <div class="title"><h1 tabindex="-1">${title}</h1>${badge}</div>
        ${lead && html`<p class="lead">${lead}</p>`}
      </div>
      ${actions}
    </div>
    ${children}
  `;
}

export const Card = ({ title, aside, children }) => html`
  <section class="card" aria-label=${title}>
    ${title && html`<div class="card-head"><h2>${title}</h2>${aside}</div>`}
    ${children}
  </section>
`;

export const Columns = ({ main, side }) => html`
  <div class="columns"><div class="stack">${main}</div><div class="stack">${side}</div></div>
`;

export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const Note = ({ tone = "quiet", children }) =>
  html`<div class="note ${tone}">${children}</div>`;

/** Pairs of a name and a value. One with no value is left out. */
export function Facts({ of }) {
  const given = Object.entries(of).filter(([, value]) => value || value === 0);
  return html`<dl class="facts">${given.map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;
}

export function Meter({ label, value, most, tone = "accent" }) {
  const width = `${Math.min(100, (100 * value) / (most || 1))}%`;
  return html`
    <div class="meter ${tone}" role="img" aria-label="${label}: ${width.replace(/\.\d+/, "")}">
      <span style=${{ width }}></span>
    </div>
  `;
}

export const Stat = ({ title, value, unit, to, children }) => html`
  <section class="card stat" aria-label=${title}>
    <h2>${to ? html`<a href=${to}>${title}</a>` : title}</h2>
    <p class="figure"><strong>${value}</strong> ${unit}</p>
    ${children}
  </section>
`;

/** Draws what a query has brought, or says why there is nothing yet. */
export function Loaded({ query, waiting = "Loading…", children: draw }) {
  if (query.problem) return html`<${Note} tone="bad">${capital(query.problem.message)}<//>`;
  return query.data ? draw(query.data) : html`<p class="empty" aria-busy="true">${waiting}</p>`;
}

/** The first of many items, and a button for more, since a pool may have 50,000 of them. */
export function useSome(items, step) {
  const [most, setMost] = useState(step);
  const rest = items.length - most;
  const button = html`
    <button type="button" class="more" onClick=${() => setMost(most + step)}>
      Show ${number(Math.min(step, rest))} more of ${number(rest)}
    </button>
  `;
  return [items.slice(0, most), rest > 0 && button];
}

export const Field = ({ label, hint, children }) => html`
  <label class="field"><span>${label}</span>${children}${hint && html`<small>${hint}</small>`}</label>
`;

export const Check = ({ label, hint, checked, set }) => html`
  <label class="check">
    <input type="checkbox" checked=${checked} onChange=${(event) => set(event.target.checked)} />
    <span>${label}${hint && html`<small>${hint}</small>`}</span>
  </label>
`;

export const Input = ({ value, set, ...rest }) => html`
  <input value=${value ?? ""} onInput=${(event) => set(event.target.value)} autocomplete="off" spellcheck=${false} ...${rest} />
`;

/** `options` maps each value to its label. */
export const Select = ({ value, set, options }) => html`
  <select onChange=${(event) => set(event.target.value)}>
    ${Object.entries(options).map(([key, label]) => html`<option value=${key} selected=${key === (value ?? "")}>${label}</option>`)}
  </select>
`;

export const Tabs = ({ label, links }) => html`
  <nav class="tabs" aria-label=${label}>
    ${links.map(([text, link, current]) => html`<a href=${link} aria-current=${current ? "true" : null}>${text}</a>`)}
  </nav>
`;

export function Modal({ label, onDismiss, children }) {
  const dialog = useRef(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element.showModal();
    return () => element.close(); // Which gives the focus back.
  }, []);
  const onKeyDown = (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault();
    onDismiss();
  };
  // A phone's Back closes it without a key.
  const onClose = () => dialog.current?.isConnected && onDismiss();
  return html`<dialog ref=${dialog} aria-label=${label} onKeyDown=${onKeyDown} onClose=${onClose}>${children}</dialog>`;
}
