// The small pieces that several pages are made of.

import { h } from "./dom.js";
import { ago } from "./wording.js";

const TONES = new Map(
  Object.entries({
    good: ["ready", "running", "complete", "allowed"],
    busy: ["working", "starting", "deleting"],
    warn: ["waiting", "paused", "budget_limited"],
    bad: ["failed", "out of memory", "blocked"],
  }).flatMap(([tone, states]) => states.map((state) => [state, tone])),
);

export const tone = (state) => TONES.get(state) ?? "idle";

export const badge = (state) => h(`span.badge.${tone(state)}`, state.replace("_", " "));

export const jar = (size) => h("img", { src: "icon.svg", alt: "", width: size, height: size });

export const when = (time) => h("time", { title: new Date(time).toLocaleString() }, ago(time));

export const loading = () => h("p.loading", "Loading…");

/** Sets `commands` in a sentence as code. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const empty = (title, text, ...actions) =>
  h("div.empty", jar(56), h("h2", title), h("p", prose(text)), actions);

export const button = (label, onclick, kind = "plain", attributes = {}) =>
  h(`button.button.${kind}`, { type: "button", "data-key": label, onclick, ...attributes }, label);

/** Links as [address, label], of which the one at `current` is marked. */
export function navigation(label, links, current) {
  const link = ([href, text]) => h("a", { href, "data-key": text, "aria-current": href === current && "page" }, text);
  return h("nav.links", { "aria-label": label }, links.filter(Boolean).map(link));
}

/** On a phone, each row becomes a block of its own. */
export function table(kind, headings, rows) {
  const head = h("thead", h("tr", headings.map((heading) => h("th", { scope: "col" }, heading))));
  return h("div.card", h(`table.${kind}`, head, h("tbody", rows)));
}

export function entitle(text) {
  document.title = `${text} · Onggi`;
}
