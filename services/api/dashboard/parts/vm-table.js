import { failuresOf, isDown, orderOf } from "../core/pool.js";
import { html, usePool } from "../core/ui.js";
import { number, size } from "../core/words.js";
import { Link, TenantLink, VmBadge } from "./basics.js";
import { Table } from "./table.js";

export function VmTable({ label = "VMs", vms, without = [], empty }) {
  const { hosts } = usePool();
  const columns = [
    { title: "Name", by: orderOf, cell: (vm) => html`<${Link} to="vms" name=${vm.name} />` },
    {
      title: "State",
      by: (vm) => `${isDown(vm) ? 0 : 1}${vm.state}`,
      cell: (vm) =>
        html`<${VmBadge} vm=${vm} />${vm.reason && html`<small class="reason">${vm.reason}</small>`}`,
    },
    {
      title: "Host",
      by: (vm) => (hosts.has(vm.host) ? orderOf(hosts.get(vm.host)) : "~"),
      cell: (vm) => vm.host && html`<${Link} to="hosts" name=${vm.host} />`,
    },
    {
      title: "Tenant",
      by: (vm) => vm.tenant ?? "~",
      cell: (vm) => vm.tenant && html`<${TenantLink} name=${vm.tenant} />`,
    },
    { title: "HA", by: (vm) => vm.ha ?? "~", cell: (vm) => vm.ha },
    {
      title: "Memory",
      numeric: true,
      by: (vm) => vm.memory ?? 0,
      cell: (vm) => vm.memory && size(vm.memory),
    },
    { title: "vCPUs", numeric: true, by: (vm) => vm.cpus ?? 0, cell: (vm) => vm.cpus },
    {
      title: "Failures",
      numeric: true,
      by: failuresOf,
      cell: (vm) => failuresOf(vm) && number(failuresOf(vm)),
    },
  ].filter((column) => !without.includes(column.title));
  return html`<${Table} label=${label} columns=${columns} rows=${vms} sort="Name" empty=${empty} />`;
}
