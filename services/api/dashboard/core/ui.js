// The one place that names the libraries. A value in a template is always text, never markup.

import htm from "../vendor/htm.mjs";
import { useContext } from "../vendor/hooks.mjs";
import { createContext, h } from "../vendor/preact.mjs";

export * from "../vendor/hooks.mjs";
export { render } from "../vendor/preact.mjs";

export const html = htm.bind(h);

/** The pool that is on screen: the live one, or that of the moment in the address. */
export const Shown = createContext(null);
export const usePool = () => useContext(Shown);
