// Everything that the page shows. `change` is the only way to alter it.

export const store = {
  live: null, // The latest status and plans.
  past: null, // The replayed status and its log entries, while the slider is off the end.
  wanted: null, // The position that the slider asks for; null follows the pool.
  entries: [], // The latest log entries, newest first.
  pulse: null, // The server's latest sign of life, with `heard`, our own clock at that moment.
  problem: null, // Why the server could not be read.
  fetched: null, // When `live` was last known to be current.
  caller: null,
  selected: null,
  preview: null,
  filter: "",
  everything: false, // Whether the timeline shows routine entries too.
};

let draw = () => {};
let due = false;

export function onChange(listener) {
  draw = listener;
}

export function change(changes = {}) {
  Object.assign(store, changes);
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}

export const shown = () => (store.past ?? store.live)?.status;

/** The server's time, so that a wrong clock in the browser misleads nobody. */
export const now = () =>
  store.pulse
    ? store.pulse.now + (performance.now() - store.pulse.heard) / 1000
    : Date.now() / 1000;

/** The moment that "5 min ago" counts back from. */
export const moment = () => store.past?.status.at ?? now();
