// What an operator can ask for. An action is data, and dialog.js carries any of them out.
//
//   label, title  on its button, and over its dialog
//   command       the event to post, or a function of the form's values that gives it
//   effect        what will happen, in words
//   Form, values  its own fields, and what they begin with
//   ways          the flags that are offered once it is refused (see WAYS_ON)
//   forceable     a refusal that `force` overrides, besides the guard's
//   danger, typed whether it is shown in red, and a word that must be typed first
//   admin, armed  whether it needs that role, and an armed pool
//   withdraw      the commands that take it back once it is sent

import { html } from "../core/ui.js";
import { counted } from "../core/words.js";
import { Check, Field, Input, Select } from "../parts/basics.js";

export const WAYS_ON = {
  partial: ["Move what can move", "The rest stays on the host, which is then not in maintenance."],
  allow_restart: [
    "Allow a restart",
    "What cannot live-migrate is stopped, and started on its new host.",
  ],
  stop_pinned: ["Stop what cannot leave", "It is started again when the host is undrained."],
  stay: ["Leave VMs where they are", "The host is opened, and nothing is moved back."],
  disable_autostart: ["Turn autostart off", "The pool starts these domains from now on."],
  force: ["Override the refusal", "The log records that you forced it."],
};

export const start = (name) => ({
  label: "Start",
  title: `Start ${name}`,
  command: { type: "start", resource: name },
  effect: "The pool starts it, and keeps it running.",
  ways: ["force"],
  armed: true,
});

export const startAsIs = (name) => ({
  ...start(name),
  label: "Start as it is",
  command: { type: "start", resource: name, as_is: true },
  effect: "It boots even from an old image, or with blank NVRAM or TPM state. That can lose data.",
  danger: true,
  typed: name,
});

export const stop = (name) => ({
  label: "Stop",
  title: `Stop ${name}`,
  command: { type: "stop", resource: name },
  effect: "It is shut down, and stays stopped until somebody starts it.",
  danger: true,
  armed: true,
});

export const restart = (name) => ({
  label: "Restart",
  title: `Restart ${name}`,
  command: { type: "restart", resource: name },
  effect: "It is shut down and started again, so it is unavailable for a while.",
  danger: true,
  armed: true,
});

export const cleanup = (name) => ({
  label: "Clean up",
  title: `Clean up ${name}`,
  command: { type: "cleanup", resource: name },
  effect: "Its failures are forgotten, and the bans and blocks that they caused are lifted.",
});

export const rename = (name) => ({
  label: "Rename",
  title: `Rename ${name}`,
  command: ({ to }) => to && { type: "rename", resource: name, to: to.trim() },
  effect:
    "Its rules, failures and history go along. A guest runs on, and its domain keeps its name.",
  Form: ({ values, set }) => html`
    <${Field} label="New name"><${Input} value=${values.to} set=${(to) => set({ to })} required /><//>
  `,
});

const TIERS = {
  "restart": "Restart it; room is reserved",
  "best-effort": "Restart it if room is left",
  "none": "Do not restart it",
};

/** With no name, every unprotected domain. */
export const protect = (name) => ({
  label: name ? "Protect" : "Protect all",
  title: `Protect ${name ?? "every unprotected domain"}`,
  command: ({ ha, tenant }) => ({
    type: "protect",
    ...(name ? { domains: [name] } : { all: true }),
    ha,
    tenant: tenant?.trim() || null,
  }),
  effect: "It is taken into the pool as it is, with no restart.",
  values: { ha: "restart" },
  ways: ["force"],
  forceable: "out-of-reach",
  Form: ({ values, set }) => html`
    <${Field} label="If its host fails"><${Select} value=${values.ha} set=${(ha) => set({ ha })} options=${TIERS} /><//>
    <${Field} label="Tenant (optional)"><${Input} value=${values.tenant} set=${(tenant) => set({ tenant })} /><//>
  `,
});

export const forTenant = (verb, tenant) => ({
  label: `${verb} all`,
  title: `${verb} every VM of ${tenant}`,
  command: { type: verb.toLowerCase(), tenant },
  armed: true,
  ...(verb === "Start" ? { ways: ["force"] } : { danger: true, typed: tenant }),
});

export const cordon = (name) => ({
  label: "Cordon",
  title: `Cordon ${name}`,
  command: { type: "cordon", host: name },
  effect: "It takes no new work. What runs there stays.",
  ways: ["force"],
});

export const drain = (names, pool) => ({
  label: "Drain",
  title: `Drain ${names.join(", ")}`,
  command: { type: "drain", hosts: names },
  effect:
    "Everything is migrated away. An emptied host may then reboot or go silent without being fenced.",
  ways: ["partial", "allow_restart", "stop_pinned", "force"],
  armed: true,
  // Commands are served in order, so these undo the drain even if nobody has answered it yet.
  withdraw: names
    .map((host) => pool.hosts.get(host))
    .filter((host) => ["open", "cordoned"].includes(host?.service))
    .flatMap(({ name: host, service }) => [
      { type: "undrain", host, stay: true },
      ...(service === "cordoned" ? [{ type: "cordon", host, force: true }] : []),
    ]),
});

export const undrain = (name) => ({
  label: "Undrain",
  title: `Undrain ${name}`,
  command: ({ stay }) => ({ type: "undrain", host: name, stay }),
  effect: "It takes work again, and what a drain moved away or stopped comes back.",
  ways: ["force"],
  Form: ({ values, set }) => html`
    <${Check} label=${WAYS_ON.stay[0]} checked=${values.stay} set=${(stay) => set({ stay })} />
  `,
});

export const fence = (name, pool) => ({
  label: "Fence",
  title: `Fence ${name}`,
  command: { type: "fence", host: name },
  effect: `Its power is cut at once, with the ${counted(pool.on(name).length, "VM")} on it. The pool then recovers what it can.`,
  danger: true,
  typed: name,
});

export const drill = (name) => ({
  label: "Drill",
  title: `Drill the fence device of ${name}`,
  command: { type: "fence", host: name, drill: true },
  effect: "The empty host is powered off and on again, to prove that its device controls it.",
  danger: true,
  typed: name,
});

export const confirmOff = (name) => ({
  label: "Confirm off",
  title: `Confirm that ${name} is off`,
  command: { type: "confirm-off", host: name },
  effect:
    "Look first. Its VMs will start elsewhere, and if it still runs, two copies will ruin their disks.",
  danger: true,
  typed: name,
});

export const releaseClaims = (name) => ({
  label: "Release claims",
  title: `Release the fence claims on ${name}`,
  command: { type: "release-claims", host: name },
  effect:
    "Make sure that no fence agent for it still runs. One that does could switch it off under its VMs.",
  danger: true,
  typed: name,
});

export const cancel = (plan) => ({
  label: "Cancel plan",
  title: `Cancel plan ${plan.id}`,
  command: { type: "cancel", plan: plan.id },
  effect: `Steps that have not begun are withdrawn.${plan.kind === "drain" ? " The host stays cordoned." : ""}`,
});

export const rebalance = () => ({
  label: "Rebalance",
  title: "Rebalance the pool",
  command: { type: "rebalance" },
  effect: "Live migrations that restore the reserve, meet soft rules and end contention.",
  armed: true,
});

export const arm = () => ({
  label: "Arm",
  title: "Arm the pool",
  command: { type: "arm" },
  effect: "From now on the pool fences hosts, and starts, stops and moves VMs.",
  ways: ["disable_autostart"],
  danger: true,
  admin: true,
});

export const disarm = () => ({
  label: "Disarm",
  title: "Disarm the pool",
  command: { type: "disarm" },
  effect: "The pool only observes. Nothing is restarted if a host or a VM fails.",
  danger: true,
  admin: true,
});

export const shutdown = () => ({
  label: "Shut the site down",
  title: "Shut the site down",
  command: { type: "shutdown" },
  effect: "Every VM of the pool is stopped, and stays so until the site is started.",
  danger: true,
  typed: "shutdown",
  armed: true,
});

export const startup = () => ({
  label: "Start the site",
  title: "Start the site",
  command: { type: "startup" },
  effect: "What the shutdown stopped is started again, once the hosts are back.",
});

const onRule = (label, type, effect, danger) => (name) => ({
  label,
  title: `${label} rule ${name}`,
  command: { type, name },
  effect,
  danger,
  ways: ["force"],
});

export const enableRule = onRule(
  "Enable",
  "rule.enable",
  "A strict rule migrates running VMs into line.",
);
export const disableRule = onRule("Disable", "rule.disable", "It is kept, and binds nothing.");
export const removeRule = onRule(
  "Remove",
  "rule.remove",
  "It is gone, unless a pool file brings it back.",
  true,
);

export const releaseLease = (name) => ({
  label: "Release",
  title: `Release lease ${name}`,
  command: { type: "lease.release", name },
  effect: "It ends now, and its hosts are shared again.",
  danger: true,
  ways: ["force"],
});
