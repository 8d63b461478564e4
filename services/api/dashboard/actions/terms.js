// Making and changing rules and leases. A change is an `apply` of that one alone.

import { get } from "../core/api.js";
import { html, useId, usePool } from "../core/ui.js";
import { namesIn } from "../core/words.js";
import { Check, Field, Input, Select } from "../parts/basics.js";
import { TimeField } from "../parts/filters.js";

const RULE_TYPES = {
  apart: "Apart: never on one host",
  together: "Together: always on one host",
  location: "Location: only on certain hosts",
};

export const pairsText = (pairs) =>
  Array.isArray(pairs)
    ? pairs.join(" ")
    : Object.entries(pairs ?? {})
        .map((pair) => pair.join("="))
        .join(" ");

const pairsIn = (text) => namesIn(text).map((each) => each.split(/=(.*)/).slice(0, 2));

export const newRule = () => ({
  label: "New rule",
  verb: "Save",
  title: "New rule",
  command: (values) =>
    values.name &&
    ruleOf(values) && { type: "rule.add", name: values.name.trim(), rule: ruleOf(values) },
  values: { isNew: true, type: "apart", strict: true },
  ways: ["force"],
  Form: RuleForm,
  then: (values) => ["rules", values.name.trim()],
});

export const editRule = (name) => ({
  label: "Edit",
  verb: "Save",
  title: `Edit rule ${name}`,
  command: (values) =>
    ruleOf(values) && { type: "apply", pool: { rules: { [name]: ruleOf(values) } } },
  async load() {
    const { spec } = await get("why/rule", { name });
    const { by, hosts } = spec.options ?? {};
    return {
      strict: true,
      ...spec,
      resources: spec.resources.join(" "),
      by,
      hosts: pairsText(hosts),
    };
  },
  ways: ["force"],
  Form: RuleForm,
});

/** Null while the form lacks something. A plugin's rule keeps its options. */
function ruleOf({ type, resources, strict, enabled, comment, by, hosts, options }) {
  if (!namesIn(resources).length || (type === "location" && !namesIn(hosts).length)) return null;
  const ranked = () =>
    Object.fromEntries(
      pairsIn(hosts).map(([host, rank = "0"]) => [
        host,
        /^-?\d+$/.test(rank) ? Number(rank) : rank,
      ]),
    );
  const own = {
    apart: by?.trim() ? { by: by.trim() } : {},
    together: {},
    location: { hosts: hosts?.includes("=") ? ranked() : namesIn(hosts) },
  };
  return {
    type,
    resources: namesIn(resources),
    strict,
    enabled,
    comment,
    options: own[type] ?? options,
  };
}

function RuleForm({ values, set }) {
  const pool = usePool();
  const bound = (key) => ({ value: values[key], set: (value) => set({ [key]: value }) });
  return html`
    ${values.isNew && html`<${Field} label="Name"><${Input} ...${bound("name")} required /><//>`}
    <${Field} label="Type"><${Select} ...${bound("type")} options=${{ [values.type]: values.type, ...RULE_TYPES }} /><//>
    <${Field} label="VMs" hint="Names, with spaces between them."><${Names} ...${bound("resources")} among=${pool.vms} /><//>
    ${
      values.type === "location" &&
      html`
      <${Field} label="Hosts" hint="To prefer one, give priorities: kvm1=2 kvm2=1."><${Names} ...${bound("hosts")} among=${pool.hosts} /><//>
    `
    }
    ${
      values.type === "apart" &&
      html`
      <${Field} label="Apart by label (optional)" hint="Such as rack."><${Input} ...${bound("by")} /><//>
    `
    }
    <${Field} label="Comment (optional)"><${Input} ...${bound("comment")} /><//>
    <${Check} label="Strict" hint="Otherwise a wish, given up before a VM is left stopped." checked=${values.strict} set=${(strict) => set({ strict })} />
  `;
}

export const newLease = () => ({
  label: "New lease",
  verb: "Save",
  title: "New lease",
  command: (values) =>
    values.name &&
    leaseOf(values) && { type: "lease.add", name: values.name.trim(), lease: leaseOf(values) },
  values: { isNew: true, confine: true, choice: "named", start: null, end: null },
  ways: ["force"],
  forceable: "lease",
  Form: LeaseForm,
  then: (values) => ["leases", values.name.trim()],
});

export const editLease = (name) => ({
  label: "Edit",
  verb: "Save",
  title: `Edit lease ${name}`,
  command: (values) =>
    leaseOf(values) && { type: "apply", pool: { leases: { [name]: leaseOf(values) } } },
  async load() {
    const { spec } = await get("why/lease", { name });
    const texts = {
      tenants: spec.tenants.join(" "),
      hosts: pairsText(spec.hosts),
      match: pairsText(spec.match),
    };
    return {
      confine: true,
      start: null,
      end: null,
      ...spec,
      ...texts,
      choice: spec.count ? "count" : "named",
    };
  },
  ways: ["force"],
  Form: LeaseForm,
});

function leaseOf({ tenants, choice, hosts, count, match, confine, start, end }) {
  if (!namesIn(tenants).length || !(choice === "named" ? namesIn(hosts).length : count))
    return null;
  const labels = Object.fromEntries(pairsIn(match).map(([key, value = ""]) => [key, value]));
  const which =
    choice === "named" ? { hosts: namesIn(hosts) } : { count: Number(count), match: labels };
  return { tenants: namesIn(tenants), ...which, confine, start, end };
}

function LeaseForm({ values, set }) {
  const pool = usePool();
  const bound = (key) => ({ value: values[key], set: (value) => set({ [key]: value }) });
  return html`
    ${values.isNew && html`<${Field} label="Name"><${Input} ...${bound("name")} required /><//>`}
    <${Field} label="Tenants" hint="acme covers acme/prod."><${Names} ...${bound("tenants")} among=${new Set(pool.tenants)} /><//>
    <${Field} label="Reserve"><${Select} ...${bound("choice")} options=${{ named: "These hosts", count: "A number of hosts" }} /><//>
    ${
      values.choice === "named"
        ? html`<${Field} label="Hosts"><${Names} ...${bound("hosts")} among=${pool.hosts} /><//>`
        : html`
          <div class="side-by-side">
            <${Field} label="How many"><${Input} ...${bound("count")} type="number" min="1" required /><//>
            <${Field} label="With labels (optional)"><${Input} ...${bound("match")} placeholder="rack=a" /><//>
          </div>
        `
    }
    <div class="side-by-side">
      <${TimeField} label="Start, if not now" at=${values.start} set=${(start) => set({ start })} />
      <${TimeField} label="End, if any" at=${values.end} set=${(end) => set({ end })} />
    </div>
    <${Check} label="Confine the tenants to these hosts" checked=${values.confine} set=${(confine) => set({ confine })} />
  `;
}

/** Several names in one field. The last is completed from the keys of `among`. */
export function Names({ value, set, among }) {
  const id = useId();
  const [, before, begun] = (value ?? "").match(/^(.*[\s,]|)(.*)$/);
  const offers = [];
  for (const name of among.keys()) {
    if (
      name.startsWith(begun) &&
      name !== begun &&
      !namesIn(before).includes(name) &&
      offers.push(name) === 8
    )
      break;
  }
  return html`
    <${Input} value=${value} set=${set} list=${id} required />
    <datalist id=${id}>${offers.map((name) => html`<option value=${before + name} />`)}</datalist>
  `;
}
