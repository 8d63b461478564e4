// Entries of the log: a chain of causes, and the recent history of one thing.

import { useEntries } from "../core/query.js";
import { href } from "../core/route.js";
import { html } from "../core/ui.js";
import { duration } from "../core/words.js";
import { Card, Empty, Loaded, Time, useSome } from "./basics.js";

const TONES = [
  ["bad", /^(host\.lost|op\.failed|alert\.raised|resource\.hung|history\.doubted)$/],
  ["warn", /^(fence\.|watchdog\.revoked|host\.(fenced|silent)|command\.refused|resource\.pending)/],
  ["accent", /^(command\.accepted|pool\.|mode\.)/],
  ["busy", /^(plan|migration)\./],
];
const toneOf = (type) => TONES.find(([, pattern]) => pattern.test(type))?.[0] ?? "quiet";

/** With `from`, each line also says how long after that time it came. */
export function Timeline({ lines, from = null, empty = "Nothing is on record." }) {
  const [shown, more] = useSome(lines, 100);
  if (!lines.length) return html`<${Empty}>${empty}<//>`;
  const item = (line) => html`
    <li key=${line.position} class=${toneOf(line.type)}>
      <p>${line.sentence}</p>
      <small>
        <${Time} at=${line.at} />
        ${from !== null && line.at >= from && html`<span>+${duration(line.at - from)}</span>`}
        ${line.position && html`<a href=${href("log", line.position)}>entry ${line.position}</a>`}
      </small>
    </li>
  `;
  return html`<ol class="timeline">${shown.map(item)}</ol>${more}`;
}

export const linesOf = (entries) =>
  entries.map(({ event, ...entry }) => ({ ...entry, type: event.type, at: event.at }));

export const Why = ({ query }) => html`
  <${Card} title="Why">
    <${Loaded} query=${query}>
      ${({ causes }) => html`<${Timeline} lines=${causes} empty="What led to this is not in the log, or has been archived." />`}
    <//>
  <//>
`;

export function Recent({ title = "Recent history", filters, all = filters, count = 10 }) {
  const query = useEntries(filters, count);
  return html`
    <${Card} title=${title} aside=${html`<a href=${href("log", null, all)}>Open in the log</a>`}>
      <${Loaded} query=${query}>${({ entries }) => html`<${Timeline} lines=${linesOf(entries)} />`}<//>
    <//>
  `;
}
