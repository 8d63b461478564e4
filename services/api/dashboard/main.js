// Wires the page together: clicks and keys change the store, and the store is drawn.

import { keepToken } from "./api.js";
import { command, signIn, signOut } from "./commands.js";
import { toast } from "./dialog.js";
import { byId } from "./dom.js";
import { follow } from "./follow.js";
import { drawHosts, moveAmongHosts } from "./hosts.js";
import { drawInspector, preview } from "./inspector.js";
import { drawAlerts, drawLeases, drawRules, drawTrouble } from "./panels.js";
import { drawPlans } from "./plans.js";
import { backToLive, drawReplay, jump, replay, slide } from "./replay.js";
import { drawStanding } from "./standing.js";
import { change, onChange, shown, store } from "./store.js";
import { drawSummary } from "./summary.js";
import { drawTimeline, earlier } from "./timeline.js";

const THEME = "reberth.theme";

/** Draw only when one of `inputs()` is new: a pulse should not redraw a thousand hosts. */
function whenChanged(inputs, draw) {
  let before = [];
  return (status) => {
    const current = [status, ...inputs()];
    if (current.some((each, index) => each !== before[index])) draw(status);
    before = current;
  };
}

const PANELS = [
  whenChanged(() => [JSON.stringify(store.pulse?.vitals?.tolerance)], drawSummary),
  whenChanged(() => [store.filter, store.selected, store.preview], drawHosts),
  whenChanged(() => [store.selected, store.preview], drawInspector),
  whenChanged(
    () => [store.entries, store.past, store.everything, store.pulse?.archived],
    drawTimeline,
  ),
  whenChanged(() => [store.entries, store.live, store.wanted, store.pulse?.archived], drawReplay),
  ...[drawAlerts, drawTrouble, drawRules].map((draw) => whenChanged(() => [], draw)),
  drawPlans,
  drawLeases,
];

function select({ host }) {
  const left = store.selected;
  change({ selected: host, preview: null });
  // After the redraw, which is already queued.
  queueMicrotask(() => {
    if (host) byId("inspector").focus();
    else [...byId("hosts").children].find((each) => each.dataset.key === left)?.focus();
  });
}

function theme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  localStorage.setItem(THEME, dataset.theme);
}

const ACTIONS = {
  select,
  theme,
  preview,
  replay,
  earlier,
  command,
  signIn,
  signOut,
  live: backToLive,
  detail: change,
};

async function click({ target }) {
  const { do: action, with: data = "{}" } = target.closest("[data-do]")?.dataset ?? {};
  try {
    await ACTIONS[action]?.(JSON.parse(data));
  } catch (problem) {
    toast(problem.message, "bad");
  }
}

function press(event) {
  if (byId("dialog").open || event.target.matches("input:not([type=range])")) return;
  if (event.key === "/") {
    event.preventDefault();
    byId("filter").focus();
  } else if (event.key === "Escape") {
    if (store.selected) select({ host: null });
    else backToLive();
  }
}

const linked = new URLSearchParams(location.hash.slice(1)).get("token");
if (linked) {
  keepToken(linked);
  history.replaceState(null, "", location.pathname);
}
if (localStorage.getItem(THEME))
  document.documentElement.dataset.theme = localStorage.getItem(THEME);

addEventListener("click", click);
addEventListener("keydown", press);
byId("hosts").addEventListener("keydown", moveAmongHosts);
byId("filter").addEventListener("input", ({ target }) =>
  change({ filter: target.value.trim().toLowerCase() }),
);
byId("slider").addEventListener("input", slide);
byId("jump").addEventListener("change", jump);

onChange(() => {
  drawStanding();
  if (shown()) for (const draw of PANELS) draw(shown());
});
setInterval(change, 1000); // Staleness shows even when nothing arrives.
change();
follow();
