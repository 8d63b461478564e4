// The address holds the view, its filters and the moment: `#/vms/db1?at=1200`.

import { keepToken, queryOf } from "./api.js";
import { reconnect } from "./follow.js";
import { change, store } from "./store.js";

export function watchAddress() {
  addEventListener("hashchange", () => read({ dialog: null }));
  read();
}

function read(also = {}) {
  if (location.hash.startsWith("#token=")) {
    keepToken(new URLSearchParams(location.hash.slice(1)).get("token"));
    history.replaceState(null, "", store.route?.hash ?? "#/");
    reconnect();
  }
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [view, name] = path.split("/").map(decoded);
  const params = Object.fromEntries(new URLSearchParams(query));
  change({ route: { hash: location.hash || "#/", path, view, name, params }, ...also });
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

const address = (path, params) => [`#/${path}`, queryOf(params)].filter(Boolean).join("?");

/** A link to a view. The moment goes along, unless `params` names another. */
export function href(view, name = null, params = {}) {
  const path = name === null ? view : `${view}/${encodeURIComponent(name).replaceAll("%3A", ":")}`;
  return address(path, { at: store.route.params.at, ...params });
}

/** A link to this view with some of its parameters changed. */
export const hrefWith = (params) => address(store.route.path, { ...store.route.params, ...params });

/** `replace` is for typing and dragging, each step of which is not worth a Back. */
export function refine(params, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", hrefWith(params));
  read();
}

export function go(link) {
  location.hash = link;
}
