// Shows one run's status, above its log or its diff.

import { get, path } from "../api.js";
import { h, update } from "../dom.js";
import { badge, empty, entitle, loading, navigation, prose, when } from "../parts.js";
import { poll } from "../polling.js";
import { runDiff } from "../run/diff.js";
import { runLog } from "../run/log.js";
import { counted, duration } from "../wording.js";
import { runTitle } from "./runs.js";

export function runPage(signal, id, section) {
  const heading = h("div");
  const body = h("div.body", loading());
  const base = path`#/runs/${id}`;
  let part;

  function show(run) {
    const title = runTitle(run);
    const workspace = run.removed ? run.workspaceName : h("a", { href: path`#/w/${run.workspace}` }, run.workspaceName);
    const facts = [run.agent ?? run.command[0], counted(run.turns, "turn"), counted(run.tokens, "token"), duration(run.startedAt, run.finishedAt)];
    const notes = [run.reason, run.note].filter(Boolean);
    entitle(title);
    update(
      heading,
      h(
        "div.heading",
        h("div", h("div.title", h("h1.task", title), badge(run.status)), h("p.muted", workspace, ` · ${facts.join(" · ")} · `, when(run.startedAt))),
      ),
      h("div", notes.map((note) => h("p.banner.warn", prose(note)))),
      navigation("Run", [[base, "Log"], [`${base}/diff`, "Diff"]], section ? `${base}/diff` : base),
    );
    if (!part) body.replaceChildren((part = (section ? runDiff : runLog)(signal, run)).element);
    part.show(run);
  }

  function gone() {
    const back = h("a.button", { href: "#/runs" }, "See your runs");
    page.replaceChildren(empty("This run is not here", "It was deleted, or is not shared with you.", back));
  }

  const { trouble } = poll(signal, (limit) => get(path`/v1/runs/${id}`, limit), show, { gone });
  const page = h("div.page", heading, trouble, body);
  return page;
}
