// The slider. It moves by log position, so that a busy second gets more room than a quiet week.

import { entriesBefore, get } from "./api.js";
import { toast } from "./dialog.js";
import { byId, h, show } from "./dom.js";
import { change, shown, store } from "./store.js";
import { toneOf } from "./timeline.js";
import { clock, day, number, percent } from "./words.js";

const MARKED = ["bad", "warn", "busy"];
const MARK_SLOTS = 240;
let fetching = false;

export const backToLive = () => change({ wanted: null, past: null });

/** Show the pool at a position or a time. While one is fetched, only the latest wish is kept. */
export async function replay({ at }) {
  change({ wanted: at, preview: null });
  if (fetching) return;
  fetching = true;
  try {
    for (let asked; store.wanted !== null && store.wanted !== asked;) {
      asked = store.wanted;
      const status = await get("replay", { at: asked });
      const entries = await entriesBefore(status.position + 1);
      if (store.wanted !== null) change({ past: { status, entries } });
    }
  } catch (problem) {
    toast(problem.message, "bad");
    change({ wanted: store.past?.status.position ?? null });
  } finally {
    fetching = false;
  }
}

export function slide({ target: { valueAsNumber: at, max } }) {
  if (at === Number(max)) backToLive();
  else replay({ at });
}

export function jump({ target: { value } }) {
  if (value) replay({ at: new Date(value).toISOString() });
}

function marks(share) {
  const slots = new Map();
  for (const { position, event } of store.entries) {
    const [slot, tone] = [Math.round(share(position) * MARK_SLOTS), toneOf(event)];
    if (MARKED.includes(tone) && slots.get(slot) !== "bad") slots.set(slot, tone);
  }
  return [...slots].map(([slot, tone]) =>
    h("i", { class: tone, style: { left: percent(slot / MARK_SLOTS) } }),
  );
}

export function drawReplay() {
  const { position, at } = shown();
  const [first, last] = [store.pulse?.archived || 1, Math.max(store.live.status.position, 1)];
  const share = (place) => (place - first) / Math.max(last - first, 1);
  const value = typeof store.wanted === "number" ? store.wanted : position;
  const when = store.past ? `${day(at)}, ${clock(at)}` : "Now";
  const slider = Object.assign(byId("slider"), { min: first, max: last, value });
  slider.setAttribute("aria-valuetext", `${when}, entry ${position}`);
  slider.style.setProperty("--played", percent(share(value)));
  byId("live").disabled = store.wanted === null;
  show(
    byId("moment"),
    h("b", {}, when),
    h("small", {}, `entry ${number(position)} of ${number(last)}`),
  );
  show(byId("marks"), marks(share));
}
