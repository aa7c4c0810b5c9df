// One workspace: its heading and controls, over the terminal, its runs or its egress log.

import { get, path } from "../api.js";
import { closeDialogs } from "../dialogs.js";
import { h, update } from "../dom.js";
import { badge, empty, entitle, loading, navigation } from "../parts.js";
import { poll } from "../polling.js";
import { terminalTabs } from "../terminal/tabs.js";
import { sharer, stateNote } from "../wording.js";
import { approvals } from "../workspace/approvals.js";
import { controls } from "../workspace/controls.js";
import { egressLog } from "../workspace/egress.js";
import { runList } from "./runs.js";

export function workspacePage(leaving, id, section = "terminal", session = undefined) {
  const lost = new AbortController();
  const signal = AbortSignal.any([leaving, lost.signal]);
  const heading = h("div");
  const body = h("div.body", loading());
  const questions = approvals(signal, id);
  const base = path`#/w/${id}`;
  let part;

  function openPart() {
    if (section === "terminal") return terminalTabs(signal, id, session, refresh);
    return section === "egress" ? egressLog(signal, id, refresh) : { element: runList(signal, id) };
  }

  function show(workspace) {
    const { name, role, status } = workspace;
    const note = [sharer(workspace), stateNote(workspace), workspace.agentProblem].filter(Boolean).join(" · ");
    const links = [[`${base}/terminal`, "Terminal"], [`${base}/runs`, "Runs"], role !== "watcher" && [`${base}/egress`, "Egress"]];
    entitle(name);
    update(
      heading,
      h(
        "div.heading",
        h("div", h("div.title", h("h1", name), badge(status)), h("p.muted", { title: note }, note || workspace.directory || "\u00a0")),
        h("div.actions", controls(workspace, refresh)),
      ),
      navigation("Workspace", links, `${base}/${section}`),
    );
    if (!part) body.replaceChildren((part = openPart()).element);
    part.show?.(workspace);
    questions.show(workspace);
  }

  function gone() {
    lost.abort();
    closeDialogs();
    const back = h("a.button", { href: "#/" }, "See your workspaces");
    page.replaceChildren(empty("This workspace is not here", "It was deleted or handed over, or is not shared with you.", back));
  }

  const { refresh, trouble } = poll(signal, (limit) => get(path`/v1/workspaces/${id}`, limit), show, { gone });
  const page = h(section === "terminal" ? "div.page.filling" : "div.page", heading, trouble, questions.element, body);
  return page;
}
