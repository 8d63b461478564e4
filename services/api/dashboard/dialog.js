// Asking the operator something, and telling them how it went.

import { byId, h, show } from "./dom.js";

const TOAST_MS = 10_000;
let fading;

export function toast(text, tone) {
  show(byId("toast"), h("p", { class: tone }, text));
  clearTimeout(fading);
  fading = setTimeout(() => show(byId("toast")), TOAST_MS);
}

export const field = (label, attributes) =>
  h("label", {}, label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }));

export const tick = (label, name) =>
  h("label.tick", {}, h("input", { type: "checkbox", name }), label);

/** A form that stays open, with the reason, for as long as `submit` throws. True once it went through. */
export function ask({ title, text, fields, verb, danger = false }, submit) {
  const dialog = byId("dialog");
  const complaint = h("p.complaint", { role: "alert" });
  const cancel = h("button", { type: "button" }, "Cancel");
  const confirm = h("button", { class: danger ? "primary danger" : "primary" }, verb);
  const form = h(
    "form",
    {},
    h("h2", { id: "dialog-title" }, title),
    h("p", {}, text),
    fields,
    complaint,
    h(".actions", {}, cancel, confirm),
  );
  dialog.replaceChildren(form);
  dialog.showModal();
  cancel.onclick = () => dialog.close();
  return new Promise((resolve) => {
    dialog.onclose = () => dialog.open || resolve(false);
    form.onsubmit = async (event) => {
      event.preventDefault();
      confirm.disabled = true;
      try {
        await submit(Object.fromEntries(new FormData(form)));
        resolve(true);
        if (form.isConnected) dialog.close();
      } catch (problem) {
        show(complaint, problem.message);
        confirm.disabled = false;
      }
    };
  });
}
