import { Do } from "../actions/buttons.js";
import { href } from "../core/route.js";
import { html, usePool } from "../core/ui.js";
import { Badge, Card, Link, Time, useSome } from "./basics.js";
import { remedyOf } from "./remedies.js";

/** All that stand, or those `about` one thing. */
export function Alerts({ about, name }) {
  const concerns = (alert) => !about || (alert.subject === name && remedyOf(alert).about === about);
  const alerts = usePool().alerts.filter(concerns);
  const [shown, more] = useSome(alerts, 6);
  const item = (alert) => html`<${Alert} key=${alert.code + alert.subject} alert=${alert} />`;
  return (
    alerts.length > 0 &&
    html`<${Card} title="Alerts"><ul class="rows alerts">${shown.map(item)}</ul>${more}<//>`
  );
}

function Alert({ alert }) {
  const pool = usePool();
  const { about, advice, ways } = remedyOf(alert);
  const known = about !== "pool" && pool[about].has(alert.subject);
  const offered = about === "pool" || known ? ways.map((way) => way(alert.subject, pool)) : [];
  const button = (way) =>
    way.to
      ? html`<a class="button" href=${href(way.to, null, way.params)}>${way.label}</a>`
      : html`<${Do} action=${way} />`;
  return html`
    <li>
      <div>
        <p class="alert-head">
          <${Badge} word=${alert.code} tone="bad" />
          ${known ? html`<${Link} to=${about} name=${alert.subject} />` : alert.subject}
          ${alert.since > 0 && html`<small>since <${Time} at=${alert.since} /></small>`}
        </p>
        <p>${alert.message}</p>
        <p class="advice">${advice}</p>
      </div>
      <div class="buttons">${offered.map(button)}</div>
    </li>
  `;
}
