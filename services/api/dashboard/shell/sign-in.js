import { get, keepToken, token } from "../core/api.js";
import { reconnect } from "../core/follow.js";
import { change, closeDialog, notify, openDialog, store } from "../core/store.js";
import { html, useEffect, useState } from "../core/ui.js";
import { capital } from "../core/words.js";
import { Card, Field, Input, Modal, Note, Page } from "../parts/basics.js";

const MAY = {
  viewer: "You may look at everything, and change nothing.",
  operator: "You may do everything here but arm and disarm the pool.",
  admin: "You may do everything.",
};

function signOut() {
  keepToken(null);
  change({ caller: null });
  reconnect();
}

export function Account() {
  const { name, role } = store.caller ?? {};
  useEffect(() => {
    if (name) notify(`Signed in as ${name}, with the role ${role}. ${MAY[role]}`);
  }, [name, role]);
  if (!name)
    return html`<button type="button" onClick=${() => openDialog(SignInDialog)}>Sign in</button>`;
  return html`<span title=${MAY[role]}>${name} · ${role}</span><button type="button" onClick=${signOut}>Sign out</button>`;
}

const SignInDialog = () =>
  html`<${Modal} label="Sign in" onDismiss=${closeDialog}><h2>Sign in</h2><${SignIn} cancel /><//>`;

export const Locked = () => html`
  <${Page} title="Sign in to see this pool">
    <div class="narrow">
      <${Card}>
        ${
          token() &&
          html`
          <${Note} tone="bad">${capital(store.problem.message)}. <button type="button" onClick=${signOut}>Forget it</button><//>
        `
        }
        <${SignIn} />
      <//>
    </div>
  <//>
`;

function SignIn({ cancel = false }) {
  const [typed, setTyped] = useState("");
  const [problem, setProblem] = useState(null);

  async function submit(event) {
    event.preventDefault();
    try {
      const { role } = await get("caller", {}, { secret: typed.trim() });
      if (!(role in MAY))
        throw new Error("a host's token may post for its host, and not read the pool");
    } catch (error) {
      return setProblem(error);
    }
    keepToken(typed.trim());
    closeDialog();
    reconnect();
  }

  return html`
    <form onSubmit=${submit}>
      <${Field} label="Token" hint="An admin makes one with: reberth token add NAME --role operator. It lasts as long as this tab.">
        <${Input} type="password" value=${typed} set=${setTyped} required />
      <//>
      <div role="alert">${problem && html`<${Note} tone="bad">${capital(problem.message)}.<//>`}</div>
      <div class="buttons foot">
        ${cancel && html`<button type="button" onClick=${closeDialog}>Cancel</button>`}
        <button type="submit" class="primary">Sign in</button>
      </div>
    </form>
  `;
}
