// The frame around every view.

import { get } from "../core/api.js";
import { Pool } from "../core/pool.js";
import { useLoad } from "../core/query.js";
import { href, refine } from "../core/route.js";
import { change, openDialog, store, useStore } from "../core/store.js";
import {
  html,
  Shown,
  useEffect,
  useErrorBoundary,
  useLayoutEffect,
  useRef,
  useState,
} from "../core/ui.js";
import { Badge, Note, Page } from "../parts/basics.js";
import { SECTIONS, viewOf } from "../views/index.js";
import { Banner, Signal } from "./freshness.js";
import { Search } from "./search.js";
import { Account, Locked } from "./sign-in.js";
import { NoSuchMoment, TimeBar } from "./time-bar.js";

const THEME = "reberth.theme";
const NOTICE_MS = 10_000;

const openSearch = () => store.live && openDialog(Search);

export function Shell() {
  const { route, live, problem, dialog: Dialog } = useStore();
  const { at } = route.params;
  const past = useLoad(
    at && live ? at : null,
    0,
    async (signal) => new Pool(await get("replay", { at }, { signal }), { past: true }),
  );
  // While another moment loads, the last one stays, so that the slider can be dragged.
  const lastPast = useRef(null);
  lastPast.current = at && !past.problem ? (past.data ?? lastPast.current) : null;
  const pool = live && (at ? lastPast.current : live);
  const [menu, setMenu] = useState(false);
  const main = useRef(null);
  useShortcuts();

  const arrived = useRef(route.path);
  useLayoutEffect(() => {
    if (arrived.current === route.path) return;
    arrived.current = route.path;
    setMenu(false);
    scrollTo(0, 0);
    main.current.focus({ preventScroll: true });
  }, [route.path]);

  function content() {
    if (!live && [401, 403].includes(problem?.status)) return html`<${Locked} />`;
    if (at && (past.problem || pool?.position === 0))
      return html`<${NoSuchMoment} problem=${past.problem} />`;
    if (!pool) return html`<${Page} title=${problem ? "The pool is out of reach" : "Loading…"} />`;
    return html`<${View} key=${route.path} />`;
  }

  return html`
    <${Shown.Provider} value=${pool}>
      <header class="top">
        <button type="button" class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
        <button type="button" class="menu" aria-expanded=${String(menu)} onClick=${() => setMenu(!menu)}>Menu</button>
        <a class="brand" href=${href("")}><img src="dashboard/logo.svg" alt="" width="26" height="26" /><span>Reberth</span></a>
        <button type="button" class="find" aria-keyshortcuts="/ Control+K" onClick=${openSearch}>
          Search<span> VMs, hosts, tenants and rules</span><kbd aria-hidden="true">/</kbd>
        </button>
        <${Signal} />
        ${live?.mode === "observe" && html`<a href=${href("pool")}><${Badge} word="Only observing" tone="warn" /></a>`}
        <div class="account ${menu ? "open" : ""}"><${Account} /></div>
      </header>
      <${Navigation} open=${menu} pool=${pool} />
      <main ref=${main} tabindex="-1">
        <${Banner} />
        ${at && live && html`<${TimeBar} past=${past.data} />`}
        ${content()}
      </main>
      ${Dialog && html`<${Dialog} />`}
      <${Notice} />
    <//>
  `;
}

function View() {
  const [error] = useErrorBoundary((thrown) => reportError(thrown));
  if (error)
    return html`<${Page} title="This view failed"><${Note} tone="bad">${String(error)}<//><//>`;
  return html`<${viewOf(store.route)} name=${store.route.name} params=${store.route.params} />`;
}

function Navigation({ open, pool }) {
  const link = ([view, label, count]) => html`
    <li>
      <a href=${href(view)} aria-current=${store.route.view === view ? "page" : null}>
        ${label}${pool && count?.(pool) > 0 && html`<span class="count ${view === "plans" ? "busy" : "bad"}">${count(pool)}</span>`}
      </a>
    </li>
  `;
  const now = store.live && !store.route.params.at;
  return html`
    <nav class="side ${open ? "open" : ""}" aria-label="Views">
      ${Object.entries(SECTIONS).map(([title, views]) => html`<p>${title}</p><ul>${views.map(link)}</ul>`)}
      <div class="buttons">
        ${now && html`<button type="button" onClick=${() => refine({ at: store.live.position })}>Go back in time</button>`}
        <button type="button" onClick=${switchTheme}>Light or dark</button>
      </div>
    </nav>
  `;
}

function Notice() {
  const { notice } = store;
  useEffect(() => {
    if (!notice || notice.tone === "bad") return;
    const timer = setTimeout(() => change({ notice: null }), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  return html`
    <aside class="notice" aria-label="Notices" aria-live="polite">
      ${
        notice &&
        html`
        <${Note} tone=${notice.tone}>
          <span>${notice.text} ${notice.plan && html`<a href=${href("plans", notice.plan)}>Follow plan ${notice.plan}</a>`}</span>
          <button type="button" onClick=${() => change({ notice: null })}>Dismiss</button>
        <//>
      `
      }
    </aside>
  `;
}

function useShortcuts() {
  useLayoutEffect(() => {
    addEventListener("keydown", (event) => {
      const typing = event.target.matches("input:not([type=range]), select, textarea");
      const asked =
        (event.key === "/" && !typing) || (event.key === "k" && (event.ctrlKey || event.metaKey));
      if (!asked || store.dialog) return;
      event.preventDefault();
      openSearch();
    });
    document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
  }, []);
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (root.dataset.theme = dark ? "light" : "dark"));
}
