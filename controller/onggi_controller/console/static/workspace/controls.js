// Wake, hibernate, share and delete. Each is offered only to a role that may use it.

import { path, send } from "../api.js";
import { attempt, confirm, notify } from "../dialogs.js";
import { h } from "../dom.js";
import { button, prose } from "../parts.js";
import { counted, isAsleep } from "../wording.js";
import { openSharing } from "./sharing.js";

export const canWake = (workspace) =>
  workspace.role !== "watcher" && (isAsleep(workspace) || workspace.status === "failed");

export const wake = (workspace) => send("POST", path`/v1/workspaces/${workspace.id}:wake`);

async function hibernate({ id, name, heldAwakeBy, sessions }) {
  const working = sessions.filter((each) => each.agentState === "working").map((each) => `the agent in ${each.name}`);
  const busy = (heldAwakeBy.length ? heldAwakeBy : working).join(", ");
  const stakes = h("p", busy && `It is busy with ${busy}. `, "Its programs end, and its files are kept.");
  if (await confirm(`Hibernate ${name}?`, stakes, "Hibernate", "primary")) {
    await send("POST", path`/v1/workspaces/${id}:hibernate`);
  }
}

async function remove({ id, name, sessions }) {
  const running = sessions.filter((each) => each.alive).length;
  const pull = `Commits, changed files and conversations that were neither pulled nor pushed will be lost, and the console cannot tell whether there are any. \`onggi pull ${id.slice(0, 8)}\` brings them home first.`;
  const stakes = [
    h("p", `This deletes all of its files${running ? ` and ends its ${counted(running, "running session")}` : ""}. It cannot be undone.`),
    h("p.banner.warn", prose(pull)),
  ];
  if (!(await confirm(`Delete ${name}?`, stakes, "Delete workspace"))) return;
  await send("DELETE", path`/v1/workspaces/${id}`);
  notify(`Deleted ${name}.`);
  location.hash = "#/";
}

export function controls(workspace, refresh) {
  const control = (label, action, kind) => button(label, () => attempt(() => action(workspace)).then(refresh), kind);
  const owned = workspace.role === "owner" && workspace.status !== "deleting";
  return [
    canWake(workspace) && control("Wake", wake, "primary"),
    owned && workspace.status === "ready" && control("Hibernate", hibernate),
    owned && control("Share", openSharing),
    owned && control("Delete", remove, "risky"),
  ];
}
