// What the whole page shares. Each change draws the page again.

import { useLayoutEffect, useState } from "./ui.js";

export const store = {
  route: null,
  caller: null,
  live: null, // A Pool.
  pulse: null,
  heard: null, // When `live` was last known to be current, in Unix seconds.
  problem: null, // Why it may not be current.
  dialog: null,
  notice: null,
};

const listeners = new Set();

export function change(fields) {
  Object.assign(store, fields);
  listeners.forEach((listener) => listener());
}

export function useStore() {
  const [, draw] = useState();
  useLayoutEffect(() => {
    const listener = () => draw({});
    listeners.add(listener);
    return () => listeners.delete(listener);
  }, []);
  return store;
}

export const openDialog = (dialog) => change({ dialog });
export const closeDialog = () => change({ dialog: null });
export const notify = (text, more = {}) => change({ notice: { text, ...more } });
