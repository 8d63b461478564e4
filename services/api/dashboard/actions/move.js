// Moving a VM: where it may go, and why not elsewhere.

import { useQuery } from "../core/query.js";
import { html, usePool, useState } from "../core/ui.js";
import { sortKey } from "../core/words.js";
import { Field, Input, Loaded, useSome } from "../parts/basics.js";
import { hasWords } from "../parts/filters.js";

export const move = (name) => ({
  label: "Move",
  title: `Move ${name}`,
  command: ({ host }) => ({ type: "migrate", resource: name, host }),
  values: { name, host: null },
  ways: ["allow_restart", "force"],
  armed: true,
  Form: MoveForm,
});

/** Those that could take it come first. */
export const inOrder = (hosts) =>
  hosts.toSorted(
    (a, b) =>
      Boolean(a.against) - Boolean(b.against) || (sortKey(a.host) < sortKey(b.host) ? -1 : 1),
  );

function MoveForm({ values, set }) {
  const query = useQuery("destinations", { resource: values.name });
  const here = usePool().vms.get(values.name)?.host;
  const others = (hosts) => inOrder(hosts.filter((each) => each.host !== here));
  return html`
    <${Loaded} query=${query}>
      ${({ hosts }) => html`<${Choices} hosts=${others(hosts)} chosen=${values.host} choose=${(host) => set({ host })} />`}
    <//>
  `;
}

function Choices({ hosts, chosen, choose }) {
  const [typed, setTyped] = useState("");
  const fits = hasWords(typed);
  const [shown, more] = useSome(
    hosts.filter((each) => fits(each.host)),
    12,
  );
  const choice = ({ host, standing, against }) => html`
    <label class="check" key=${host}>
      <input type="radio" name="host" checked=${chosen === host} disabled=${Boolean(against)} onChange=${() => choose(host)} />
      <span>${host ?? "The best host"}<small>${standing}</small></span>
    </label>
  `;
  return html`
    ${hosts.length > 12 && html`<${Field} label="Find a host"><${Input} value=${typed} set=${setTyped} /><//>`}
    <fieldset>
      <legend>Move it to</legend>
      ${choice({ host: null, standing: "the planner chooses" })}${shown.map(choice)}${more}
    </fieldset>
  `;
}
