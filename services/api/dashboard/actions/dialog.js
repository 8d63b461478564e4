// Carries out an action: a dry run shows what would happen, and only then can it be sent.

import { ask, newId, outcomeOf, pause, post } from "../core/api.js";
import { useLoad } from "../core/query.js";
import { go, href } from "../core/route.js";
import { closeDialog, notify } from "../core/store.js";
import { html, useLayoutEffect, usePool, useRef, useState } from "../core/ui.js";
import { Check, Field, Input, Loaded, Modal, Note } from "../parts/basics.js";
import { Advice } from "../parts/load.js";
import { Left, Steps } from "../parts/plans.js";
import { WAYS_ON } from "./catalog.js";

const TYPING_MS = 250;
const BY_THE_GUARD = ["would-break-failover", "reserve-unproven"];

export function ActionDialog({ action }) {
  const start = useLoad("values", 0, action.load ?? (async () => action.values ?? {}));
  const dismiss = useRef(closeDialog);
  if (!start.data && !start.problem) return null;
  return html`
    <${Modal} label=${action.title} onDismiss=${() => dismiss.current()}>
      <h2>${action.title}</h2>
      <${Loaded} query=${start}>${(values) => html`<${ActionForm} action=${action} initial=${values} dismiss=${dismiss} />`}<//>
    <//>
  `;
}

function ActionForm({ action, initial, dismiss }) {
  const [values, setValues] = useState(initial);
  const [flags, setFlags] = useState({});
  const [reason, setReason] = useState("");
  const [typed, setTyped] = useState("");
  const observing = usePool().mode !== "armed";

  const base = typeof action.command === "function" ? action.command(values) : action.command;
  const command = base && { ...base, ...flags };
  const key = command ? JSON.stringify(command) : null;
  const trial = useLoad(key, 0, async (signal) => {
    if (action.Form) await pause(TYPING_MS);
    signal.throwIfAborted();
    return ask({ ...command, dry_run: true }, signal);
  });
  const { sent, failed, send, withdraw } = useSending(action, key);

  const answer = failed?.outcome ?? trial.data;
  const offered = useRef(new Set()).current; // Once offered, a way stays, so that nothing jumps.
  for (const way of answer?.refused && !answer.bad_input ? (action.ways ?? []) : [])
    if (way !== "force" || [...BY_THE_GUARD, action.forceable].includes(answer.refused.code))
      offered.add(way);

  const ready = !sent && answer && !answer.refused && typed.trim() === (action.typed ?? "");
  const withdrawable = sent && action.withdraw?.length > 0;
  dismiss.current = withdrawable ? withdraw : closeDialog;

  function submit(event) {
    event.preventDefault();
    if (ready) send({ ...command, reason }, action.then?.(values));
  }
  const way = (name) => html`
    <${Check} label=${WAYS_ON[name][0]} hint=${WAYS_ON[name][1]} checked=${flags[name]} set=${(on) => setFlags({ ...flags, [name]: on })} />
  `;

  return html`
    <form onSubmit=${submit}>
      ${action.effect && html`<${Note} tone=${action.danger ? "warn" : "quiet"}>${action.effect}<//>`}
      ${action.armed && observing && html`<${Note} tone="warn">The pool only observes, so it moves, starts and stops nothing until it is armed.<//>`}
      ${action.Form && html`<${action.Form} values=${values} set=${(some) => setValues((old) => ({ ...old, ...some }))} />`}
      <section class="trial" aria-label="What would happen" aria-live="polite">
        ${
          !command
            ? html`<p class="empty">Fill in the form to see what would happen.</p>`
            : html`<${Loaded} query=${answer ? { data: answer } : trial} waiting="Asking the controller what would happen…">${(outcome) => html`<${Outcome} outcome=${outcome} />`}<//>`
        }
      </section>
      ${offered.size > 0 && html`<fieldset><legend>Ways on</legend>${action.ways.filter((name) => offered.has(name)).map(way)}</fieldset>`}
      ${action.typed && html`<${Field} label="Type ${action.typed} to go on"><${Input} value=${typed} set=${setTyped} autofocus /><//>`}
      <${Field} label="Reason, for the log (optional)"><${Input} value=${reason} set=${setReason} spellcheck autofocus=${!action.Form && !action.typed} /><//>
      <div role="status">
        ${sent && html`<${Note} tone="busy">Sent, and waiting for the controller.${!withdrawable && " Closing this does not take it back."}<//>`}
        ${failed?.problem && html`<${Note} tone="bad">It may not have been stored: ${failed.problem.message}. Sending it again is safe.<//>`}
      </div>
      <div class="buttons foot">
        <button type="button" onClick=${() => dismiss.current()}>${withdrawable ? "Withdraw" : sent ? "Close" : "Cancel"}</button>
        <button type="submit" class=${action.danger ? "danger primary" : "primary"} aria-disabled=${String(!ready)}>${action.verb ?? action.label}</button>
      </div>
    </form>
  `;
}

/** `key` stands for the command. Until it is answered it keeps one id, so a second try counts once. */
function useSending(action, key) {
  const [sent, setSent] = useState(false);
  const [failed, setFailed] = useState(null);
  const attempt = useRef({});

  async function send(command, then) {
    if (attempt.current.key !== key) attempt.current = { key, id: newId() };
    const own = attempt.current;
    setSent(true);
    setFailed(null);
    try {
      await (own.stored = post({ ...command, id: own.id }));
      const outcome = await outcomeOf(own.id);
      if (own.withdrawn) return;
      if (!outcome.refused) return done(outcome, then);
      attempt.current = {};
      setFailed({ key, outcome });
      if (own.closed)
        notify(`${action.title} was refused: ${outcome.refused.message}`, { tone: "bad" });
    } catch (problem) {
      setFailed({ key, problem });
      if (own.closed) notify(`${action.title}: ${problem.message}`, { tone: "bad" });
    }
    setSent(false);
  }

  function done(outcome, then) {
    if (!attempt.current.closed) closeDialog();
    notify(`${action.title}: ${outcome.message || "accepted"}`, {
      plan: outcome.plan,
      tone: "good",
    });
    if (then && !attempt.current.closed) go(href(...then));
  }

  async function withdraw() {
    const own = Object.assign(attempt.current, { withdrawn: true });
    closeDialog();
    try {
      await own.stored.catch(() => null); // It may be stored all the same.
      const batch = action.withdraw.map((each) => ({
        ...each,
        id: newId(),
        reason: "withdrawn in the console",
      }));
      await post(batch);
      notify(`${action.title}: the withdrawal is stored, and waits for the controller`);
      const { refused } =
        (await Promise.all(batch.map(({ id }) => outcomeOf(id)))).find((each) => each.refused) ??
        {};
      if (refused) throw refused;
      notify(`${action.title} was withdrawn. A move that had begun will finish.`, { tone: "good" });
    } catch (problem) {
      notify(`${action.title} could not be withdrawn: ${problem.message}`, { tone: "bad" });
    }
  }

  useLayoutEffect(() => () => (attempt.current.closed = true), []);
  return { sent, failed: failed?.key === key ? failed : null, send, withdraw };
}

function Outcome({ outcome }) {
  const { refused, message, changes, warnings, proposal, advice, left_out } = outcome;
  const leftOut = Object.entries(left_out).map(([resource, why]) => ({
    resource,
    code: why.code,
    reason: why.message,
  }));
  return html`
    ${
      refused
        ? html`<${Note} tone="bad"><strong>Refused (${refused.code}).</strong> ${refused.message}<//>`
        : html`<p><strong>If you go on:</strong> ${message}</p>`
    }
    ${warnings.map((warning) => html`<${Note} tone="warn">${warning}<//>`)}
    ${changes.length > 0 && html`<pre>${changes.slice(0, 50).join("\n")}${changes.length > 50 && `\n… ${changes.length - 50} more`}</pre>`}
    <${Steps} steps=${refused ? [] : (proposal?.steps ?? [])} />
    <${Advice} moves=${advice} />
    <${Left} title="No place for" items=${proposal?.unplaced ?? []} />
    <${Left} title="Left out" items=${leftOut} tone="warn" />
  `;
}
