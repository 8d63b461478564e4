// A status, with the look-ups that the views need. Each is worked out once, when first asked for.

import { sortKey } from "./words.js";

export class Pool {
  #known = new Map();

  /** `earlier` gives up its tables, as copying 50,000 rows for each change would show. */
  constructor(status, { earlier = null, past = false } = {}) {
    const { position, at, mode, tolerate, alerts, plans } = status;
    Object.assign(this, { position, at, mode, tolerate, alerts, plans, past });
    this.hosts = overlaid(earlier?.hosts, status.hosts);
    this.vms = overlaid(earlier?.vms, status.resources);
    this.rules = status.rules ? overlaid(null, status.rules) : earlier.rules;
    this.leases = overlaid(null, status.leases);
  }

  /** For the `at` of a request. */
  get moment() {
    return this.past ? this.position : null;
  }

  #once(name, work) {
    if (!this.#known.has(name)) this.#known.set(name, work());
    return this.#known.get(name);
  }

  get hostList() {
    return this.#once("hosts", () => [...this.hosts.values()]);
  }

  get vmList() {
    return this.#once("vms", () => [...this.vms.values()]);
  }

  /** Domains that a host has, and that are not in the pool. */
  get unprotected() {
    const domainsOf = (host) =>
      Object.entries(host.unprotected).map(([name, how]) => ({
        name,
        host: host.name,
        state: "unprotected",
        reason: how.replace("-", " "),
        failures: {},
      }));
    return this.#once("unprotected", () => this.hostList.flatMap(domainsOf));
  }

  get troubledVms() {
    return this.#once("troubled", () => this.vmList.filter(isTroubled));
  }

  get vmCounts() {
    return this.#once("counts", () => Map.groupBy(this.vmList, (vm) => vm.state));
  }

  /** `acme/prod` brings `acme` with it. */
  get tenants() {
    return this.#once("tenants", () => {
      const leased = [...this.leases.values()].flatMap((lease) => lease.tenants);
      const named = new Set([...this.vmList.map((vm) => vm.tenant), ...leased]);
      const lineage = (path) =>
        path.split("/").map((_, n, parts) => parts.slice(0, n + 1).join("/"));
      return [...new Set([...named].filter(Boolean).flatMap(lineage))].sort();
    });
  }

  on(host) {
    return this.#once("byHost", () => Map.groupBy(this.vmList, (vm) => vm.host)).get(host) ?? [];
  }

  rulesOf(vm) {
    return [...this.rules.values()].filter((rule) => rule.resources.includes(vm));
  }
}

function overlaid(table, changes) {
  table ??= new Map();
  for (const name in changes) {
    if (changes[name] === null) table.delete(name);
    else table.set(name, Object.assign(changes[name], { name }));
  }
  return table;
}

export const orderOf = (row) => (row.order ??= sortKey(row.name));
export const covers = (tenant, path) => path === tenant || Boolean(path?.startsWith(`${tenant}/`));

export const failuresOf = (vm) =>
  Object.values(vm.failures)
    .flatMap(Object.values)
    .reduce((sum, count) => sum + count, 0);

/** It should run and is not known to. */
export const isDown = (vm) =>
  ["pending", "blocked", "unknown", "paused"].includes(vm.state) ||
  (vm.state === "stopped" && vm.wanted === "started");

export const isTroubled = (vm) => vm.last_failure > 0 || (vm.state !== "running" && isDown(vm));

/** A host that was emptied for maintenance may be off without anything being wrong. */
export function hostTone(host) {
  if (host.service === "maintenance" && !host.resources) return "quiet";
  if (host.state !== "up") return ["lost", "fenced"].includes(host.state) ? "bad" : "warn";
  if (host.service === "draining") return "busy";
  if (host.service === "cordoned") return "quiet";
  return host.reason ? "warn" : "good";
}

export const isHostTroubled = (host) => ["bad", "warn"].includes(hostTone(host));
