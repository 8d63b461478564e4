// A table whose order and page are in the address.

import { hrefWith, refine } from "../core/route.js";
import { store } from "../core/store.js";
import { html, useMemo } from "../core/ui.js";
import { number } from "../core/words.js";
import { Empty } from "./basics.js";

const PAGE = 50;

/**
 * A column is `{ title, cell(row), by(row)?, numeric? }`; with `by` it can be sorted.
 * `sort` is the title to begin with, after a minus for descending. `id` sets a page's tables apart.
 */
export function Table({ label, columns, rows, sort = "", id = "", empty = "Nothing matches." }) {
  const [sortParam, pageParam] = [`${id}sort`, `${id}page`];
  const order = store.route.params[sortParam] ?? sort;
  const [descending, title] = [order.startsWith("-"), order.replace(/^-/, "")];
  const by = columns.find((column) => column.title === title)?.by;
  const sorted = useMemo(() => (by ? sortedBy(rows, by, descending) : rows), [rows, order]);
  if (!rows.length) return html`<${Empty}>${empty}<//>`;

  const pages = Math.ceil(rows.length / PAGE);
  const page = Math.min(Math.max(parseInt(store.route.params[pageParam]) || 1, 1), pages);
  const first = (page - 1) * PAGE;

  function heading(column) {
    const current = column.title === title;
    const next = (current ? !descending : column.numeric) ? `-${column.title}` : column.title;
    const resort = () => refine({ [sortParam]: next, [pageParam]: null });
    return html`
      <th scope="col" class=${column.numeric && "numeric"} aria-sort=${current ? (descending ? "descending" : "ascending") : null}>
        ${column.by ? html`<button type="button" onClick=${resort}>${column.title}</button>` : html`<span>${column.title}</span>`}
      </th>
    `;
  }
  const cell = (column, row) =>
    html`<td class=${column.numeric && "numeric"} data-title=${column.title}>${column.cell(row) || null}</td>`;

  return html`
    <table aria-label=${label}>
      <thead><tr>${columns.map(heading)}</tr></thead>
      <tbody>
        ${sorted.slice(first, first + PAGE).map((row) => html`<tr>${columns.map((column) => cell(column, row))}</tr>`)}
      </tbody>
    </table>
    ${
      pages > 1 &&
      html`
      <nav class="pager" aria-label="Pages of ${label}">
        <span>${number(first + 1)} to ${number(Math.min(first + PAGE, rows.length))} of ${number(rows.length)}</span>
        ${page > 1 && html`<a class="button" href=${hrefWith({ [pageParam]: page - 1 })}>Previous</a>`}
        ${page < pages && html`<a class="button" href=${hrefWith({ [pageParam]: page + 1 })}>Next</a>`}
      </nav>
    `
    }
  `;
}

function sortedBy(rows, by, descending) {
  const sign = descending ? -1 : 1;
  return rows
    .map((row) => [by(row), row])
    .sort(([a], [b]) => (a < b ? -sign : a > b ? sign : 0))
    .map(([, row]) => row);
}
