// Fields that write to the address.

import { refine } from "../core/route.js";
import { store } from "../core/store.js";
import { html, useEffect, useState } from "../core/ui.js";
import { fieldTime, iso, secondsOf, zone } from "../core/words.js";
import { Field, Input, Select } from "./basics.js";

const FIRST_PAGE = { page: null, before: null };

/** What is typed is shown at once, and passed on when the typing pauses. */
export function useDraft(value, pass, delayMs) {
  const [draft, setDraft] = useState(null);
  useEffect(() => {
    if (draft === null) return;
    const timer = setTimeout(() => {
      pass(draft);
      setDraft((latest) => (latest === draft ? null : latest));
    }, delayMs);
    return () => clearTimeout(timer);
  }, [draft]);
  return [draft ?? value, setDraft];
}

export function TextFilter({ label, param, placeholder, delayMs = 0 }) {
  const pass = (text) =>
    refine({ [param]: text, ...FIRST_PAGE }, { replace: param in store.route.params });
  const [value, set] = useDraft(store.route.params[param], pass, delayMs);
  return html`<${Field} label=${label}><${Input} type="search" value=${value} set=${set} placeholder=${placeholder} /><//>`;
}

export function ChoiceFilter({ label, param, options }) {
  const value = store.route.params[param] ?? "";
  const set = (chosen) => refine({ [param]: chosen, ...FIRST_PAGE });
  return html`<${Field} label=${label}><${Select} value=${value} set=${set} options=${{ ...options, [value]: options[value] ?? value }} /><//>`;
}

/** The field keeps what is half typed. The address gets whole times, in UTC. */
export function TimeField({ label, at, set }) {
  const [typed, setTyped] = useState({ at, text: fieldTime(at) });
  function take(text) {
    const seconds = secondsOf(text);
    const whole = seconds > 0 || !text;
    setTyped({ at: whole ? seconds : at, text });
    if (whole) set(seconds);
  }
  const text = typed.at === at ? typed.text : fieldTime(at);
  return html`<${Field} label="${label} (${zone()})"><${Input} type="datetime-local" step="1" max="9999-12-31T23:59" value=${text} set=${take} /><//>`;
}

export function TimeFilter({ label, param }) {
  const set = (at) =>
    refine({ [param]: at && iso(at), ...FIRST_PAGE }, { replace: param in store.route.params });
  return html`<${TimeField} label=${label} at=${secondsOf(store.route.params[param])} set=${set} />`;
}

export const Filters = ({ children }) =>
  html`<div class="filters" role="search" aria-label="Filters">${children}</div>`;

/** A test of whether a text has every word that was typed. */
export function hasWords(typed) {
  const words = (typed ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}
