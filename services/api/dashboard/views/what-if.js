// What would follow if some hosts failed, or were drained. Nothing is changed.

import { Actions, Do } from "../actions/buttons.js";
import { drain } from "../actions/catalog.js";
import { Names } from "../actions/terms.js";
import { useQuery } from "../core/query.js";
import { hrefWith, refine } from "../core/route.js";
import { store } from "../core/store.js";
import { html, usePool } from "../core/ui.js";
import { counted, namesIn } from "../core/words.js";
import { Card, Columns, Empty, Field, Loaded, Note, Page, Tabs } from "../parts/basics.js";
import { Filters } from "../parts/filters.js";
import { HostMap } from "../parts/map.js";
import { Left, Steps } from "../parts/plans.js";

export function WhatIf({ params }) {
  const pool = usePool();
  const draining = params.kind === "drain";
  const hosts = namesIn(params.hosts);
  const strangers = hosts.filter((name) => !pool.hosts.has(name));
  const asked = hosts.length > 0 && !strangers.length && !pool.past;
  const query = useQuery(
    asked ? `previews/${draining ? "drain" : "failure"}` : null,
    { host: hosts },
    `${pool.position} ${store.pulse.leading}`,
  );
  if (pool.past)
    return html`<${Page} title="What if"><${Note}>This is asked of the pool as it is now. Go back to now to ask.<//><//>`;

  // An answer about an earlier state is never drawn on this one.
  const preview = query.fresh && query.data ? { gone: hosts, steps: query.data.steps } : null;
  const touched = new Set([...hosts, ...(preview?.steps.map((step) => step.to) ?? [])]);
  const shown =
    pool.hosts.size > 24 && preview
      ? pool.hostList.filter((host) => touched.has(host.name))
      : pool.hostList;
  const tabs = [
    ["They fail", hrefWith({ kind: null }), !draining],
    ["They are drained", hrefWith({ kind: "drain" }), draining],
  ];
  const set = (text) => refine({ hosts: text }, { replace: "hosts" in params });
  const answer = asked
    ? html`<${Loaded} query=${query}>${(data) => html`<${Answer} ...${data} fresh=${query.fresh} draining=${draining} />`}<//>`
    : html`<${Empty}>${strangers.length ? `There is no host ${strangers[0]}.` : "Name one host or several."}<//>`;

  return html`
    <${Page} title="What if" lead="Asking changes nothing." actions=${asked && draining && html`<${Actions}><${Do} action=${drain(hosts, pool)} primary /><//>`}>
      <${Card}>
        <${Filters}>
          <${Field} label="Hosts"><${Names} value=${params.hosts} set=${set} among=${pool.hosts} /><//>
          <${Tabs} label="Question" links=${tabs} />
        <//>
      <//>
      <div class="flipped">
        <${Columns}
          main=${html`<${Card} title="What would follow">${answer}<//>`}
          side=${html`<${Card} title=${preview ? "The hosts afterwards" : "The hosts now"}><${HostMap} hosts=${shown} preview=${preview} /><//>`}
        />
      </div>
    <//>
  `;
}

/** Green is for an answer with no reservation at all. */
function verdictOf(
  { steps, unplaced, refused, proven, held = [], stays_down = [], assumptions = [], draining },
  pool,
) {
  const stuck = new Set([...unplaced, ...held].map((each) => each.resource)).size;
  if (refused) return ["bad", `It would be refused: ${refused.message}`];
  if (stuck)
    return ["bad", `${counted(stuck, "VM")} ${draining ? "could not leave" : "would stay down"}.`];
  if (draining && steps.length && pool.mode !== "armed")
    return ["bad", "It would be refused: the pool only observes."];
  if (draining && !store.pulse.leading)
    return ["bad", "Nothing would move, as no controller leads."];
  if (stays_down.length)
    return ["warn", `${counted(stays_down.length, "VM")} would not be restarted.`];
  const stopped = steps.filter((step) => step.room_for).length;
  if (stopped) return ["warn", `${counted(stopped, "VM")} would be stopped to make room.`];
  if (!steps.length) return ["quiet", "Nothing runs there, so nothing would be started or moved."];
  const tone = proven && !assumptions.length ? "good" : "warn";
  return [
    tone,
    `Every VM would ${draining ? "move" : "be restarted"}, in ${counted(steps.length, "step")}.`,
  ];
}

function Answer(answer) {
  const { fresh, steps, unplaced, proven, held = [], stays_down = [], assumptions = [] } = answer;
  const pool = usePool();
  const [tone, words] = fresh
    ? verdictOf(answer, pool)
    : ["busy", "The pool has changed, so this is being worked out again."];
  return html`
    <div id="verdict" role="status"><${Note} tone=${tone}>${words}<//></div>
    ${assumptions.length > 0 && html`<p>This assumes that ${assumptions.join("; ")}.</p>`}
    ${!proven && html`<p>The planner's budget ran out, so a better plan may exist.</p>`}
    <${Left} title="No place for" items=${unplaced} />
    <${Left} title="Waiting for an operator" items=${held} />
    <${Left} title="Not restarted" items=${stays_down} tone="warn" />
    ${steps.length > 0 && html`<h3>${held.length ? "Only once that is out of the way" : "Steps"}</h3>`}
    <${Steps} steps=${steps} />
  `;
}
