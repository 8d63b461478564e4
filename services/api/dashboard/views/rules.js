import { Actions, Do } from "../actions/buttons.js";
import { disableRule, enableRule, removeRule } from "../actions/catalog.js";
import { editRule, newRule, pairsText } from "../actions/terms.js";
import { orderOf } from "../core/pool.js";
import { useQuery } from "../core/query.js";
import { html, useMemo, usePool } from "../core/ui.js";
import { counted } from "../core/words.js";
import { Alerts } from "../parts/alerts.js";
import { Badge, Card, Columns, Facts, Link, Links, Note, Page } from "../parts/basics.js";
import { Filters, hasWords, TextFilter } from "../parts/filters.js";
import { Recent, Why } from "../parts/history.js";
import { Table } from "../parts/table.js";
import { VmTable } from "../parts/vm-table.js";
import { Missing } from "./missing.js";

const RuleBadge = ({ rule }) =>
  rule.broken
    ? html`<${Badge} word="not met" tone="warn" />`
    : html`<${Badge} word=${rule.state} />`;
const kindOf = (rule) => `${rule.type}, ${rule.strict ? "strict" : "soft"}`;

const COLUMNS = [
  { title: "Name", by: orderOf, cell: (rule) => html`<${Link} to="rules" name=${rule.name} />` },
  {
    title: "State",
    by: (rule) => (rule.broken ? "" : rule.state),
    cell: (rule) => html`<${RuleBadge} rule=${rule} />`,
  },
  { title: "Type", by: kindOf, cell: kindOf },
  {
    title: "VMs",
    cell: (rule) => html`<span><${Links} to="vms" names=${rule.resources} most=${5} /></span>`,
  },
  { title: "Comment", cell: (rule) => rule.comment },
];

export function RulesView({ params: { q } }) {
  const pool = usePool();
  const rules = useMemo(() => {
    const fits = hasWords(q);
    return [...pool.rules.values()].filter((rule) =>
      fits([rule.name, rule.comment, ...rule.resources].join(" ")),
    );
  }, [pool.rules, q]);
  const empty = q
    ? "No rule matches."
    : "No rules yet. A rule keeps VMs apart, together, or on certain hosts.";
  return html`
    <${Page} title="Rules" lead=${counted(rules.length, "rule")} actions=${html`<${Actions}><${Do} action=${newRule()} primary /><//>`}>
      <${Card}>
        <${Filters}><${TextFilter} label="Name, VM or comment" param="q" /><//>
        <${Table} label="Rules" columns=${COLUMNS} rows=${rules} sort="Name" empty=${empty} />
      <//>
    <//>
  `;
}

export function RulePage({ name }) {
  const pool = usePool();
  const rule = pool.rules.get(name);
  const about = useQuery(rule ? "why/rule" : null, { name, at: pool.moment });
  if (!rule) return html`<${Missing} kind="rule" name=${name} />`;
  const { hosts, by, ...own } = about.data?.spec.options ?? {};
  const actions = [editRule, rule.state === "disabled" ? enableRule : disableRule, removeRule];
  const facts = {
    "Type": kindOf(rule),
    "Hosts": hosts && pairsText(hosts),
    "Apart by": by,
    "Options": Object.keys(own).length > 0 && JSON.stringify(own),
    "Comment": rule.comment,
  };
  return html`
    <${Page} title=${name} up=${["rules", "Rules"]} badge=${html`<${RuleBadge} rule=${rule} />`} actions=${html`<${Actions}>${actions.map((each) => html`<${Do} action=${each(name)} />`)}<//>`}>
      ${rule.broken && html`<${Note} tone="warn">Not met: ${rule.broken}<//>`}
      ${rule.state === "ineffective" && html`<${Note} tone="warn">It names too few VMs to bind anything.<//>`}
      <${Alerts} about="rules" name=${name} />
      <${Columns}
        main=${html`
          <${Card} title="Details"><${Facts} of=${facts} /><//>
          <${Card} title="VMs"><${VmTable} vms=${rule.resources.map((vm) => pool.vms.get(vm)).filter(Boolean)} without=${["vCPUs", "Failures", "HA"]} /><//>
        `}
        side=${html`<${Why} query=${about} /><${Recent} filters=${{ name }} />`}
      />
    <//>
  `;
}
