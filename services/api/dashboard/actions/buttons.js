// Buttons for actions. One that cannot be used says why.

import { notify, openDialog, store } from "../core/store.js";
import { html, usePool } from "../core/ui.js";
import { ActionDialog } from "./dialog.js";

/** What rules out every action just now. */
function obstacle(pool) {
  if (pool.past) return "This is the past. Go back to now to act.";
  if (store.problem) return "Nothing can be sent while the pool is out of reach.";
  if (!store.caller?.name) return "Sign in as an operator to act.";
  if (store.caller.role === "viewer") return "Your role is viewer, and acting needs an operator.";
  return store.pulse.leading ? null : "No controller leads, so nothing would be carried out.";
}

/** `unless` is a reason why the action makes no sense for this thing now. */
export function Do({ action, unless = null, primary = false }) {
  const forAdmins = action.admin && store.caller?.role !== "admin";
  const why =
    obstacle(usePool()) ??
    (forAdmins ? `Your role is ${store.caller.role}, and this needs an admin.` : unless || null);
  const press = () =>
    why ? notify(why) : openDialog(() => html`<${ActionDialog} action=${action} />`);
  const look = action.danger ? "danger" : primary ? "primary" : "";
  return html`<button type="button" class=${look} aria-disabled=${why ? "true" : null} title=${why} onClick=${press}>${action.label}…</button>`;
}

export function Actions({ children }) {
  const why = obstacle(usePool());
  return html`
    <div class="actions" role="group" aria-label="Actions">
      <div class="buttons">${children}</div>
      ${why && html`<small>${why}</small>`}
    </div>
  `;
}
