// Small pieces that several panels share.

import { h } from "./dom.js";
import { number } from "./words.js";

export const badge = (text, tone = "plain") => h("span.badge", { class: tone }, text);
export const nothing = (text) => h("p.nothing", {}, text);

/** A message, with what stands between backticks set as code. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

export const head = (title, ...more) => h(".card-head", {}, h("h2", {}, title), more);

/** A button that `main.js` routes by its `action`. */
export const button = (text, action, data = {}, attributes = {}) =>
  h("button", { "data-do": action, "data-with": JSON.stringify(data), ...attributes }, text);

export const toggle = (text, action, data, on) =>
  button(text, action, data, { "aria-pressed": String(on) });

export const hostLink = (host) => button(host, "select", { host }, { class: "link" });

/** A list that stays short however large the pool is, and says how much it leaves out. */
export function rows(items, row, most = 100) {
  const rest = items.length - most;
  const more = rest > 0 && h("li.quiet", {}, `and ${number(rest)} more`);
  return h("ul.rows", {}, items.slice(0, most).map(row), more);
}

export function stepWords({ op, from, to }) {
  if (op === "migrate") return `${from} → ${to}`;
  return op === "start" ? `start on ${to}` : `stop on ${from}`;
}

export const unplacedRow = ({ resource, code, reason }) =>
  h("li", {}, h("b", {}, resource), badge(code, "bad"), h("p.detail", {}, prose(reason)));
