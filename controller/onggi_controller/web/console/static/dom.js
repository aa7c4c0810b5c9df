// Builds elements, and brings those on the page up to date without losing focus or selection.
// A string only ever becomes a text node, so nothing from a sandbox can be markup.

const HANDLERS = ["onclick", "onkeydown"];
// Control characters, and those that reorder or hide the text around them.
const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff]/gu;

const spelt = (character) => `\\u${character.codePointAt(0).toString(16).padStart(4, "0")}`;

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(`${child}`.replace(INVISIBLE, spelt))));
}

/** h("a.button.primary", {href}, "Open"). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of nodes(children)) element.append(child);
  return element;
}

const keyOf = (node) => node?.dataset?.key;

/** Makes `parent` hold the like of `children`. One with a data-key only stands for the same key. */
export function update(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const child of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let place = parent.firstChild;
  for (const next of wanted) {
    const old = keyOf(next) ? keyed.get(keyOf(next)) : !keyOf(place) && place;
    const node = old?.nodeName === next.nodeName ? patched(old, next) : next;
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  while (place) {
    const surplus = place;
    place = place.nextSibling;
    surplus.remove();
  }
}

function patched(old, next) {
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = next[name];
  update(old, [...next.childNodes]);
  return old;
}
