// Moving through history. `at` in the address is a position in the log, or a time.

import { useQuery } from "../core/query.js";
import { href, hrefWith, refine } from "../core/route.js";
import { store } from "../core/store.js";
import { html } from "../core/ui.js";
import { capital, iso, number, secondsOf, timestamp } from "../core/words.js";
import { Loaded, Note, Page } from "../parts/basics.js";
import { TimeField, useDraft } from "../parts/filters.js";

const DRAG_MS = 120;

const useExtent = () => useQuery("log/extent", {}, store.pulse.archived ?? 0);

export function TimeBar({ past }) {
  const { at } = store.route.params;
  const archived = useExtent().data?.archived ?? 0;
  const [first, last] = [Math.max(archived, 1), store.live.position];
  const travel = (to) => to && refine({ at: to }, { replace: true });
  const [position, drag] = useDraft(
    /^\d+$/.test(at) ? Number(at) : (past?.position ?? first),
    travel,
    DRAG_MS,
  );
  const typed = secondsOf(at);

  function words() {
    if (!past?.position) return typed ? timestamp(typed) : "…";
    const entry = `entry ${number(past.position)} of ${number(last)}`;
    if (typed)
      return html`<strong>${timestamp(typed)}</strong><small>The last before it is ${entry}, at ${timestamp(past.at)}</small>`;
    return html`<strong>${timestamp(past.at)}</strong><small>After ${entry}</small>`;
  }

  return html`
    <section class="time-bar" aria-label="The past">
      <p id="moment" role="status">${words()}</p>
      <div class="slider">
        <input type="range" aria-label="Entry of the log" min=${first} max=${last} value=${position} onInput=${(event) => drag(Number(event.target.value))} />
        ${archived > 0 && html`<small>Entries before ${number(archived)} are archived.</small>`}
      </div>
      <${TimeField} label="Go to" at=${typed} set=${(seconds) => travel(seconds && iso(seconds))} />
      <a class="button primary" href=${hrefWith({ at: null })}>Back to now</a>
    </section>
  `;
}

export function Archived({ extent }) {
  return (
    extent?.archived > 0 &&
    html`
    <${Note}>
      Entries up to ${number(extent.archived)} have been archived${extent.first_at && `, so this server's history begins at ${timestamp(extent.first_at)}`}.
      ${" "}The archives are files on the controllers; <code>reberth replay FILE</code> and <code>reberth log --file FILE</code> read them.
    <//>
  `
  );
}

export function NoSuchMoment({ problem }) {
  const explain = (extent) => html`
    ${
      problem
        ? html`<${Note} tone="warn">${capital(problem.message)}.<//>`
        : html`<${Note}>Nothing had been logged by then.${extent.first_at && ` The log begins at ${timestamp(extent.first_at)}.`}<//>`
    }
    <${Archived} extent=${extent} />
    ${extent.last > 0 && html`<p><a href=${href("", null, { at: Math.max(extent.archived, 1) })}>Go to the earliest moment</a></p>`}
  `;
  return html`<${Page} title="That moment is not on record"><${Loaded} query=${useExtent()}>${explain}<//><//>`;
}
