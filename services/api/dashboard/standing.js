// The header and the banner: can what is on the page be believed?

import { hasToken } from "./api.js";
import { byId, h, show } from "./dom.js";
import { badge, button } from "./parts.js";
import { now, shown, store } from "./store.js";
import { capital, clock, day, duration } from "./words.js";

const STALE_SECONDS = 8;

/** Why the live picture may be out of date, as a headline and its detail; null when it is not. */
function staleness() {
  const { live, pulse, problem, fetched } = store;
  if (problem?.status === 401) return ["Sign in to see this pool.", `${capital(problem.message)}.`];
  const since = fetched
    ? ` It shows the pool as of ${clock(fetched)}, ${duration(now() - fetched)} ago.`
    : "";
  const headline = live ? "This page is stale." : "The pool cannot be read.";
  if (problem) return [headline, `${capital(problem.message)}.${since}`];
  if (!pulse || !fetched) return null;
  if (now() - fetched > STALE_SECONDS)
    return [headline, `The server is not keeping it up to date.${since}`];
  if (pulse.leading) return null;
  return [headline, `${capital(live.leaderless?.message ?? "no controller leads")}.`];
}

function banner(stale) {
  if (stale) return h("p.bad", {}, h("b", {}, stale[0]), " ", stale[1]);
  if (!store.past) return null;
  const { at } = store.past.status;
  return h("p.past", {}, h("b", {}, "You are looking at the past:"), ` ${day(at)}, ${clock(at)}.`);
}

function signal(stale) {
  if (stale) return h("span.signal.bad", {}, "Stale");
  if (store.past) return h("span.signal.past", {}, "Replay");
  return store.pulse ? h("span.signal.good", {}, "Live") : h("span.signal", {}, "Connecting");
}

function account() {
  const { caller } = store;
  return [
    caller?.name && h("span.quiet", {}, `${caller.name} · ${caller.role}`),
    hasToken() ? button("Sign out", "signOut") : button("Sign in", "signIn"),
    button("", "theme", {}, { class: "theme", "aria-label": "Switch between light and dark" }),
  ];
}

export function drawStanding() {
  const stale = staleness();
  const status = shown();
  const leader = !store.past && store.pulse?.leading && store.pulse.vitals.leader;
  const mode =
    status?.mode === "armed"
      ? badge("Armed", "good")
      : badge("Observing: nothing is touched", "warn");
  show(
    byId("standing"),
    signal(stale),
    status && mode,
    leader && h("span.quiet", { title: leader }, `Led by ${leader.split(":")[0]}`),
  );
  show(byId("account"), account());
  show(byId("banner"), banner(stale));
  document.body.classList.toggle("stale", Boolean(stale) && !store.past);
  document.body.classList.toggle("blank", !status);
  const alerts = store.live?.status.alerts.length;
  document.title = `${stale ? "Stale · " : alerts ? `(${alerts}) ` : ""}Reberth`;
}
