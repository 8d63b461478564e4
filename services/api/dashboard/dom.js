// The only place that makes nodes. Strings become text nodes, so no name can turn into markup.

/** `h("p.note", {title: "…"}, "text", node, [more])`. False and null children are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  const { style = {}, class: more, ...rest } = attributes;
  if (classes.length || more) node.className = [...classes, more ?? ""].join(" ").trim();
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  for (const [name, value] of Object.entries(rest)) {
    if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

export const byId = (id) => document.getElementById(id);

/** Make `parent` hold `children`, changing only what differs, so that focus and scrolling stay. */
export function show(parent, ...children) {
  const wanted = present(children).map((each) => (each instanceof Node ? each : new Text(each)));
  const keys = new Set(wanted.map(keyOf));
  const kept = new Map();
  for (const old of [...parent.childNodes]) {
    if (!keyOf(old)) continue;
    if (keys.has(keyOf(old))) kept.set(keyOf(old), old);
    else old.remove();
  }
  let place = parent.firstChild;
  for (const fresh of wanted) {
    const old = keyOf(fresh) ? kept.get(keyOf(fresh)) : place && !keyOf(place) && place;
    const node = old?.nodeName === fresh.nodeName ? update(old, fresh) : fresh;
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  while (place) {
    const spare = place;
    place = place.nextSibling;
    spare.remove();
  }
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Text) return Object.assign(old, { data: fresh.data });
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === "style")
      old.style.cssText = value; // The page's policy forbids the attribute.
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  show(old, [...fresh.childNodes]);
  return old;
}

const keyOf = (node) => node.dataset?.key;
const present = (children) =>
  children.flat(Infinity).filter((each) => each != null && each !== false && each !== "");
