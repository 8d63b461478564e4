// For each alert: what its subject is, what to do, and the actions or views that do it.

import * as act from "../actions/catalog.js";
import { editLease, editRule } from "../actions/terms.js";
import { move } from "../actions/move.js";

const view =
  (label, to, params = {}) =>
  () => ({ label, to, params });
const controlPlane = view("Control plane", "pool");
const hosts = view("Hosts in trouble", "hosts", { state: "trouble" });
const plans = view("Plans", "plans");
const pending = view("Pending VMs", "vms", { state: "pending" });
const troubled = view("VMs in trouble", "vms", { state: "trouble" });
const { cleanup, confirmOff, drill, fence, undrain } = act;

const BY_SUBJECT = {
  pool: {
    "no-leader": ["Start a controller, and read its log.", controlPlane],
    "log-lost": ["Run reberth restore FILE, or reberth log begin to start afresh."],
    "redis-full": ["Raise Redis's maxmemory."],
    "unfit-server": [
      "Have Redis keep an append-only file and evict nothing; reberth doctor names the settings.",
    ],
    "redis-filling": ["Give Redis more memory, or mend the directory that the log is archived in."],
    "site-down": ["Start the site, or mend what the message names.", act.startup],
    "history-doubted": ["Start the agents that are named, or confirm those hosts off.", hosts],
    "mass-failure": [
      "Check the network. Fence a host that is really gone, or confirm it off.",
      hosts,
    ],
    "awaiting-hosts": [
      "Start the agent or libvirtd of the hosts that are named, or confirm them off.",
      hosts,
    ],
    "order-overdue": ["Start a worker, and read the agent's log.", controlPlane],
    "resources-pending": ["Each VM's page says why no host takes it.", pending],
    "resources-stranded": [
      "Make room, or mend the host. A move by restart takes what cannot migrate.",
      hosts,
    ],
    "overcommitted": ["Rebalance, free some room or add a host.", act.rebalance],
    "internal-error": ["Report it, with the message and the output of reberth log export."],
    "storage-down": ["Mend the storage. Nothing is moved or restarted for it.", hosts],
    "uplinks-down": ["Mend the switch, or correct the hosts' uplinks in the pool file.", hosts],
    "no-redundancy": ["Add a host or a witness with reberth invite.", controlPlane],
    "carrier-down": [
      "Start its node. If it is gone for good, run reberth leave --host NAME.",
      controlPlane,
    ],
    "certificate": ["Start the member's node, and let it reach a carrier.", controlPlane],
    "backup-failed": ["Free the carrier's disk.", controlPlane],
    "member-trouble": ["Mend what the message names.", controlPlane],
  },
  hosts: {
    "host-held": [
      "Start its agent, fence it, or switch it off and confirm that.",
      fence,
      confirmOff,
    ],
    "host-kept-out": ["Mend it, then undrain it.", undrain],
    "host-dark": ["Power it on. If it is off for good, confirm that.", confirmOff],
    "host-quarantined": ["Bring the other hosts back.", hosts],
    "fence-failed": [
      "Mend the device, or make sure that the host is off and confirm that.",
      confirmOff,
    ],
    "fence-unclaimed": ["Start a worker.", controlPlane],
    "fence-device": ["Mend the device, as recovery depends on it."],
    "fence-misreads": [
      "Correct the device's address or plug. Then drain the host and drill.",
      drill,
    ],
    "fence-unfit": [
      "Give the host a BMC, an outlet or a watchdog of its own, and apply the pool file.",
    ],
    "drill-failed": ["Correct the device's address or plug, and drill again.", drill],
    "claim-overdue": [
      "Make sure that the named process is gone, then release the claim.",
      act.releaseClaims,
    ],
    "retired-boot": ["Switch it off at once: its VMs may be running twice.", fence],
    "name-conflict": [
      "Stop the wrong agent. After a reinstall, stop the agent and confirm the host off.",
      confirmOff,
    ],
    "driver-unreachable": ["Restart libvirtd on it, or free its disk."],
    "unsafe-domain": ["On the host, run virsh autostart --disable or virsh managedsave-remove."],
    "no-second-opinion": [
      "Mend what the message names, such as the workers' certificate or the host's uri.",
    ],
    "slot-unusable": ["Mount the storage, or leave the host out of that storage's hosts."],
    "watchdog-waits": [
      "Mend what the message names, or switch the host off and confirm that.",
      confirmOff,
    ],
    "watchdog-armed": [
      "Bring the host back before you cut the network. Load its driver with nowayout=0.",
    ],
    "storage-lost": ["Mend its path to the storage."],
    "uplink-lost": [
      "Mend the link. If the device is no uplink, name the real ones in the pool file.",
    ],
  },
  vms: {
    "crash-loop": ["Mend it. Cleaning up restarts it at once.", cleanup],
    "resource-retrying": ["Mend the cause. Cleaning up tries again at once.", cleanup],
    "resource-blocked": [
      "Mend or stop it by hand, then clean up; or do as the message says.",
      cleanup,
    ],
    "resource-halted": ["Mend it, then clean up.", cleanup],
    "resource-definition": ["Mend what the message names. It is tried again."],
    "resource-overruled": ["Apply the pool file again to see the difference."],
    "secret-unreadable": ["Mend the file or variable that the message names."],
    "duplicate": ["Destroy the copy that is not the pool's, and check its disks."],
    "guest-paused": ["Free some space on its storage. It resumes by itself."],
    "guest-hung": ["Look at its console, then restart it.", act.restart],
    "misplaced": ["Make room, or move it by a restart.", move],
    "migration-waiting": ["Wait for the job, end it with virsh, or cancel the plan.", plans],
  },
  rules: {
    "rule-set-aside": [
      "Change or disable the rule, or install its plugin.",
      editRule,
      act.disableRule,
    ],
  },
  leases: {
    "lease-waiting": ["Make room for the other tenants, or release it.", act.releaseLease],
    "lease-degraded": ["Bring the host back, or free one that matches.", hosts],
    "lease-ending": ["Give it a later end, or let it end.", editLease],
  },
};

export const REMEDIES = new Map(
  Object.entries(BY_SUBJECT).flatMap(([about, alerts]) =>
    Object.entries(alerts).map(([code, [advice, ...ways]]) => [code, { about, advice, ways }]),
  ),
);

/** A newer controller may raise an alert that this page has not heard of. */
export const remedyOf = (alert) =>
  REMEDIES.get(alert.code) ?? {
    about: "pool",
    advice: "The manual's page on operations has the remedy.",
    ways: [],
  };
