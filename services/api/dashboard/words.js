// Numbers, times and lists as people read them.

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const percent = (share) => `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(2)}%`;
export const byName = new Intl.Collator("en", { numeric: true }).compare;

function unitFor(mib) {
  if (mib >= 2 * 1024 ** 2) return ["TiB", 1024 ** 2];
  return mib >= 1024 ? ["GiB", 1024] : ["MiB", 1];
}

const scaled = (mib, scale) => number(Math.round((10 * mib) / scale) / 10);

export function size(mib) {
  const [unit, scale] = unitFor(mib);
  return `${scaled(mib, scale)} ${unit}`;
}

export const usage = (used, total) =>
  total ? `${scaled(used, unitFor(total)[1])} / ${size(total)}` : size(used);

export function duration(seconds) {
  for (const [unit, scale] of [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ]) {
    if (seconds >= 2 * scale) return `${Math.round(seconds / scale)} ${unit}`;
  }
  return `${Math.max(0, Math.round(seconds))} s`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export const clock = (at) => CLOCK.format(at * 1000);
export const day = (at) => DAY.format(at * 1000);

export function listing(names, most = 4) {
  const shown = [...names];
  if (shown.length > most + 1) shown.splice(most, Infinity, `${number(names.length - most)} more`);
  return [shown.slice(0, -1).join(", "), ...shown.slice(-1)].filter(Boolean).join(" and ");
}
