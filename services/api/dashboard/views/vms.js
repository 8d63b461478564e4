import { Actions, Do } from "../actions/buttons.js";
import { forTenant, protect } from "../actions/catalog.js";
import { covers, isTroubled } from "../core/pool.js";
import { href } from "../core/route.js";
import { html, useMemo, usePool } from "../core/ui.js";
import { counted } from "../core/words.js";
import { Card, Page } from "../parts/basics.js";
import { ChoiceFilter, Filters, hasWords, TextFilter } from "../parts/filters.js";
import { VmTable } from "../parts/vm-table.js";

const STATES =
  "running stopped pending blocked unknown paused starting stopping migrating unprotected".split(
    " ",
  );

export const optionsOf = (names, any) => ({
  "": any,
  ...Object.fromEntries(names.map((name) => [name, name])),
});

export function VmsView({ params: { q, state, tenant } }) {
  const pool = usePool();
  const vms = useMemo(() => {
    const fits = hasWords(q);
    const inState = (vm) => !state || (state === "trouble" ? isTroubled(vm) : vm.state === state);
    return [...pool.vmList, ...pool.unprotected].filter(
      (vm) =>
        inState(vm) &&
        (!tenant || covers(tenant, vm.tenant)) &&
        (!q || fits(`${vm.name} ${vm.host ?? ""}`)),
    );
  }, [pool, q, state, tenant]);

  // These reach past any other filter, so they are offered only where the list shows just that.
  const whole =
    tenant &&
    !q &&
    !state &&
    html`
    <${Actions}>
      <a class="button" href=${href("availability", null, { tenant })}>Availability</a>
      ${["Start", "Stop"].map((verb) => html`<${Do} action=${forTenant(verb, tenant)} />`)}
    <//>
  `;
  const strangers =
    state === "unprotected" &&
    !q &&
    vms.length > 0 &&
    html`<${Actions}><${Do} action=${protect(null)} primary /><//>`;

  return html`
    <${Page} title=${tenant ? `VMs of ${tenant}` : "VMs"} lead=${counted(vms.length, "VM")} actions=${whole || strangers}>
      <${Card}>
        <${Filters}>
          <${TextFilter} label="Name or host" param="q" />
          <${ChoiceFilter} label="State" param="state" options=${{ "": "", "trouble": "In trouble", ...optionsOf(STATES, "Any") }} />
          <${ChoiceFilter} label="Tenant" param="tenant" options=${optionsOf(pool.tenants, "Any")} />
        <//>
        <${VmTable} vms=${vms} empty=${q || state || tenant ? "No VM matches." : "The pool has no VMs yet, and its hosts have none to protect."} />
      <//>
    <//>
  `;
}
