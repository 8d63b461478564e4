// Signing in, and the four things that an operator can do from here.

import { get, keepToken, post } from "./api.js";
import { ask, field, tick, toast } from "./dialog.js";
import { reconnect } from "./follow.js";
import { change, store } from "./store.js";

const FORMS = {
  drain: ({ host }) => ({
    title: `Drain ${host}`,
    text: "Its resources move to other hosts, and then it goes into maintenance.",
    fields: [tick("Restart what cannot migrate live", "restart")],
    verb: "Drain",
    body: ({ restart }) => ({ hosts: [host], allow_restart: Boolean(restart) }),
  }),
  undrain: ({ host }) => ({
    title: `Undrain ${host}`,
    text: "It takes work again, and what was moved away comes back.",
    fields: [tick("Leave resources where they are", "stay")],
    verb: "Undrain",
    body: ({ stay }) => ({ host, stay: Boolean(stay) }),
  }),
  cleanup: ({ resource, host, op }) => ({
    title: `Clean up ${[resource, host].filter(Boolean).join(" on ")}`,
    text: "The fail counters are cleared, and the bans and blocks that came from them are lifted.",
    verb: "Clean up",
    body: () => ({ resource, host, op }),
  }),
  "confirm-off": ({ host }) => ({
    title: `Confirm that ${host} is off`,
    text: "Its resources will start elsewhere at once. If it is still running, two copies will write to the same disks.",
    fields: [
      field(`I have seen that it has no power. Type ${host} to confirm`, {
        name: "typed",
        required: true,
      }),
    ],
    verb: "Confirm off",
    danger: true,
    body: ({ typed }) => {
      if (typed.trim() !== host) throw new Error(`That is not ${host}.`);
      return { host };
    },
  }),
};

export function signIn() {
  const form = {
    title: "Sign in",
    text: "Make a token with: reberth token add NAME --role operator",
    fields: [field("Token", { name: "token", type: "password", required: true })],
    verb: "Sign in",
  };
  return ask(form, async ({ token }) => {
    keepToken(token.trim());
    try {
      change({ caller: await get("caller") });
    } catch (problem) {
      keepToken(null);
      throw problem;
    }
    reconnect();
  });
}

export function signOut() {
  keepToken(null);
  location.reload();
}

export async function command({ type, ...subject }) {
  const mayOperate = () => ["operator", "admin"].includes(store.caller?.role);
  if (!mayOperate() && !(await signIn())) return;
  const { body, fields = [], ...form } = FORMS[type](subject);
  const reason = field("Reason, for the log", { name: "reason", maxlength: 500 });
  const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
  let id = newId(); // Kept until there is an answer, so that trying again counts once.
  await ask({ ...form, fields: [...fields, reason] }, async (answers) => {
    const outcome = await post({ type, id, reason: answers.reason, ...body(answers) });
    id = newId();
    if (!outcome)
      return toast(
        "Stored. No controller has answered yet; it will be carried out when one does.",
        "warn",
      );
    if (outcome.refused) throw new Error(`Refused: ${outcome.refused.message}`);
    toast([outcome.message || "Done.", ...outcome.warnings].join("; "), "good");
  });
}
