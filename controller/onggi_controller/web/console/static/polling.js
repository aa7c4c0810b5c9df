// Keeps a page current. It pauses while the tab is hidden, and slows down if the server is slow.

import { h, update } from "./dom.js";

const REST_FACTOR = 4;
const LONGEST_REST_MS = 15_000;
const PATIENCE_MS = 30_000;

/**
 * Calls `load(signal)` and hands the result to `show`, until `signal` aborts.
 * Gives `refresh`, and the element `trouble`, which says why the page is out of date.
 */
export function poll(signal, load, show, { restMs = 2000, gone } = {}) {
  const trouble = h("div", { role: "alert" });
  let timer;
  let latest = 0;

  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted || (document.hidden && latest)) return;
    const turn = ++latest;
    const began = performance.now();
    const outcome = await load(AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)])).then(
      (value) => ({ value }),
      (error) => ({ error }),
    );
    if (signal.aborted || turn !== latest) return;
    if (gone && outcome.error?.status === 404) return gone();
    const slowness = Math.min(REST_FACTOR * (performance.now() - began), LONGEST_REST_MS);
    timer = setTimeout(refresh, Math.max(restMs, slowness));
    update(trouble, outcome.error && h("p.banner.bad", outcome.error.message, " ", h("em", "Trying again…")));
    if (!outcome.error) show(outcome.value);
  }

  document.addEventListener("visibilitychange", refresh, { signal });
  refresh();
  return { refresh, trouble };
}
