// Runs, newest first and a page at a time: all of the user's, or one workspace's.

import { get, path } from "../api.js";
import { h, update } from "../dom.js";
import { badge, button, empty, entitle, loading, table, when } from "../parts.js";
import { poll } from "../polling.js";
import { duration, number } from "../wording.js";

const PAGE = 50;

export const runTitle = (run) => run.prompt.trim().split("\n")[0] || run.command?.join(" ") || run.id.slice(0, 8);

function row(run) {
  const about = `${run.workspaceName} · ${run.agent ?? run.command[0]} · ${run.id.slice(0, 8)}`;
  return h(
    "tr",
    { "data-key": run.id },
    h("td", h("a.strong", { href: path`#/runs/${run.id}` }, runTitle(run)), h("p.muted", about)),
    h("td", badge(run.status)),
    h("td", { "data-label": "Tokens" }, number(run.tokens)),
    h("td", duration(run.startedAt, run.finishedAt)),
    h("td", when(run.startedAt)),
  );
}

export function runList(signal, workspaceId) {
  const list = h("div", loading());
  const cursors = [""];
  const filter = workspaceId ? path`&workspace=${workspaceId}` : "";
  const load = (limit) => get(path`/v1/runs?page.limit=${PAGE}&page.cursor=${cursors.at(-1)}` + filter, limit);

  function show({ items, nextPageCursor }) {
    const depth = cursors.length;
    const turn = (...kept) => () => {
      cursors.splice(0, Infinity, ...kept);
      refresh();
    };
    update(
      list,
      items.length
        ? table("runs", ["Task", "Status", "Tokens", "Took", "Started"], items.map(row))
        : empty("No runs yet", "`onggi run 'Fix the failing test'` sets an agent to work on its own."),
      h(
        "div.actions.pager",
        depth > 1 && button("Newer", turn(...cursors.slice(0, -1))),
        nextPageCursor && button("Older", turn(...cursors, nextPageCursor)),
      ),
    );
  }

  const { refresh, trouble } = poll(signal, load, show, { restMs: 3000 });
  return h("div", trouble, list);
}

export function runsPage(signal) {
  entitle("Runs");
  const heading = h("div.heading", h("div", h("h1", "Runs"), h("p.muted", "Agents at work with no terminal")));
  return h("div.page", heading, runList(signal));
}
