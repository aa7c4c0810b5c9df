// Every workspace that the user can open, newest first, with its sessions.

import { get, path } from "../api.js";
import { h, update } from "../dom.js";
import { badge, empty, entitle, loading, tone, when } from "../parts.js";
import { poll } from "../polling.js";
import { counted, lastActive, sessionState, sharer, stateNote } from "../wording.js";
import { trashSection } from "./trash.js";

async function load(signal) {
  const found = [];
  let cursor = "";
  do {
    const page = await get(path`/v1/workspaces?quick=true&page.cursor=${cursor}`, signal);
    found.push(...page.items);
    cursor = page.nextPageCursor;
  } while (cursor);
  return found.reverse();
}

function sessionLink(workspace, session) {
  const state = sessionState(session, workspace);
  const href = path`#/w/${workspace.id}/terminal/${session.name}`;
  return h(`a.session.${tone(state)}`, { href, "data-key": session.name }, h("b", session.name), " ", h("span", state));
}

function row(workspace) {
  const notes = [sharer(workspace), stateNote(workspace)].filter(Boolean).join(" · ");
  const blocked = workspace.role !== "watcher" && workspace.blocked.length;
  return h(
    "li.workspace-row",
    { "data-key": workspace.id },
    h("div.name", h("a", { href: path`#/w/${workspace.id}` }, workspace.name), h("p.muted", notes || workspace.directory)),
    h(
      "div.sessions",
      workspace.sessions.map((session) => sessionLink(workspace, session)),
      blocked > 0 && h("a.session.bad", { href: path`#/w/${workspace.id}/egress` }, h("span", counted(blocked, "blocked host"))),
    ),
    h("div.state", badge(workspace.status), when(lastActive(workspace))),
  );
}

function matches(workspace, words) {
  const sessions = workspace.sessions.flatMap((each) => [each.name, sessionState(each, workspace)]);
  const text = [workspace.name, workspace.status, workspace.owner, ...sessions].join(" ").toLowerCase();
  return words.every((word) => text.includes(word) || workspace.id.startsWith(word));
}

export function workspacesPage(signal) {
  entitle("Workspaces");
  const list = h("div", loading());
  const summary = h("p.muted");
  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter workspaces", hidden: true, oninput: draw });
  let workspaces = [];

  function draw() {
    const shown = workspaces.filter((each) => matches(each, filter.value.toLowerCase().split(/\s+/)));
    const awake = workspaces.filter((each) => each.status === "ready").length;
    filter.hidden = !workspaces.length;
    update(summary, workspaces.length > 0 && `${awake} of ${workspaces.length} awake`);
    if (shown.length) update(list, h("ul.card", shown.map(row)));
    else if (workspaces.length) update(list, empty("Nothing matches", "The filter looks at names, owners and states."));
    else update(list, empty("No workspaces yet", "Run `onggi teleport` in a project, and it will appear here."));
  }

  const { trouble } = poll(signal, load, (loaded) => {
    workspaces = loaded;
    draw();
  });
  return h("div.page", h("div.heading", h("div", h("h1", "Workspaces"), summary), filter), trouble, list, trashSection(signal));
}
