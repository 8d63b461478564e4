// Which view an address means.

import { isHostTroubled } from "../core/pool.js";
import { AvailabilityView } from "./availability.js";
import { HostPage, HostsView } from "./hosts.js";
import { IncidentPage, IncidentsView } from "./incidents.js";
import { LeasePage, LeasesView } from "./leases.js";
import { EntryPage, LogView } from "./log.js";
import { Missing } from "./missing.js";
import { Overview } from "./overview.js";
import { PlanPage, PlansView } from "./plans.js";
import { PoolView } from "./pool.js";
import { RulePage, RulesView } from "./rules.js";
import { VmPage } from "./vm.js";
import { VmsView } from "./vms.js";
import { WhatIf } from "./what-if.js";

/** Each view's path and name, and how many things in it want attention. */
export const SECTIONS = {
  "Now": [
    ["", "Overview", (pool) => pool.alerts.length],
    ["vms", "VMs", (pool) => pool.troubledVms.length],
    ["hosts", "Hosts", (pool) => pool.hostList.filter(isHostTroubled).length],
    ["plans", "Plans", (pool) => pool.plans.length],
    ["pool", "Control plane"],
  ],
  "Placement": [
    ["rules", "Rules"],
    ["leases", "Leases"],
    ["what-if", "What if"],
  ],
  "Look back": [
    ["incidents", "Incidents"],
    ["availability", "Availability"],
    ["log", "Log"],
  ],
};

/** The list, and the page of one of its items. */
const VIEWS = new Map([
  ["", [Overview]],
  ["vms", [VmsView, VmPage]],
  ["hosts", [HostsView, HostPage]],
  ["plans", [PlansView, PlanPage]],
  ["pool", [PoolView]],
  ["rules", [RulesView, RulePage]],
  ["leases", [LeasesView, LeasePage]],
  ["what-if", [WhatIf]],
  ["incidents", [IncidentsView, IncidentPage]],
  ["availability", [AvailabilityView]],
  ["log", [LogView, EntryPage]],
]);

export const viewOf = ({ view, name }) => VIEWS.get(view)?.[name ? 1 : 0] ?? Missing;
