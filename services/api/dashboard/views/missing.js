import { href } from "../core/route.js";
import { html, usePool } from "../core/ui.js";
import { Note, Page } from "../parts/basics.js";
import { Recent } from "../parts/history.js";

/** For an address that leads nowhere. The log may still know the name. */
export function Missing({ kind, name }) {
  const { past } = usePool();
  if (!kind)
    return html`<${Page} title="There is no such view"><p><a href=${href("")}>Go to the overview</a></p><//>`;
  return html`
    <${Page} title=${name}>
      <${Note}>The pool ${past ? "had" : "has"} no ${kind} of this name${past && " at that moment"}.<//>
      <${Recent} filters=${{ name }} />
    <//>
  `;
}
