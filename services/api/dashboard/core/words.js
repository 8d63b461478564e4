// Numbers, sizes and times as people read them.

const CLOCK = new Intl.DateTimeFormat("en-US", {
  ...Object.fromEntries(
    ["month", "day", "hour", "minute", "second"].map((each) => [each, "2-digit"]),
  ),
  year: "numeric",
  hourCycle: "h23",
  timeZoneName: "short",
});

export const number = (count) => count.toLocaleString("en-US");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const namesIn = (text) => [...new Set((text ?? "").split(/[\s,]+/).filter(Boolean))];

/** So that kvm2 comes before kvm10. */
export const sortKey = (name) =>
  name.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(10, "0"));

export function listing(names, most = 4) {
  const shown =
    names.length > most + 1
      ? [...names.slice(0, most), `${number(names.length - most)} more`]
      : names;
  return [shown.slice(0, -1).join(", "), shown.at(-1)].filter(Boolean).join(" and ");
}

const rounded = (value) => number(Math.round(value * 10) / 10);

export function size(mib) {
  if (mib >= 10 * 1024 ** 2) return `${rounded(mib / 1024 ** 2)} TiB`;
  return mib >= 1024 ? `${rounded(mib / 1024)} GiB` : `${number(mib)} MiB`;
}

export function duration(seconds) {
  const scales = { d: 86400, h: 3600, min: 60 };
  const unit = Object.keys(scales).find((each) => seconds >= 2 * scales[each]);
  if (unit) return `${rounded(seconds / scales[unit])} ${unit}`;
  return seconds > 0 && seconds < 0.1 ? `${Math.ceil(seconds * 1000)} ms` : `${rounded(seconds)} s`;
}

/** Rounded down, so that only no downtime at all reads 100%. */
export const percent = (share) =>
  share === 1 ? "100%" : `${(Math.floor(share * 1e5) / 1e3).toFixed(3)}%`;

function partsOf(at) {
  const parts = Object.fromEntries(
    CLOCK.formatToParts(at * 1000).map((each) => [each.type, each.value]),
  );
  const { year, month, day, hour, minute, second, timeZoneName } = parts;
  return [`${year}-${month}-${day}`, `${hour}:${minute}:${second}`, timeZoneName];
}

export const timestamp = (at) => partsOf(at).join(" ");
export const zone = () => partsOf(Date.now() / 1000)[2];
export const iso = (at) => new Date(at * 1000).toISOString().replace(".000", "");

/** Unix seconds of an RFC 3339 time or of a `datetime-local` field; null for anything else. */
export const secondsOf = (text) => (/^\d{4}-/.test(text ?? "") && Date.parse(text) / 1000) || null;
export const fieldTime = (at) => (at ? partsOf(at).slice(0, 2).join("T") : "");
