// Wake, hibernate, share and delete. Each is offered only to a role that may use it.

import { get, path, send } from "../api.js";
import { attempt, confirm, notify } from "../dialogs.js";
import { h } from "../dom.js";
import { button, prose } from "../parts.js";
import { counted, isAsleep, moment } from "../wording.js";
import { openSharing } from "./sharing.js";

export const canWake = (workspace) =>
  workspace.role !== "watcher" && (isAsleep(workspace) || workspace.status === "failed");

export const wake = (workspace) => send("POST", path`/v1/workspaces/${workspace.id}:wake`);

async function hibernate({ id, name }) {
  const { heldAwakeBy, sessions } = await get(path`/v1/workspaces/${id}?now=true`);
  const working = sessions.filter((each) => each.agentState === "working").map((each) => `the agent in ${each.name}`);
  const busy = (heldAwakeBy.length ? heldAwakeBy : working).join(", ");
  const stakes = h("p", busy && `It is busy with ${busy}. `, "Its programs end, and its files are kept.");
  if (await confirm(`Hibernate ${name}?`, stakes, "Hibernate", "primary")) {
    await send("POST", path`/v1/workspaces/${id}:hibernate`);
  }
}

async function remove({ id, name, sessions }) {
  const running = sessions.filter((each) => each.alive).length;
  const { days } = await get("/v1/trash");
  const fate = days
    ? `It goes to the trash, and can be restored for ${days} ${days === 1 ? "day" : "days"} unless its room is needed. It loses its secrets and shares.`
    : "The server has no room for it in the trash, so all of its files go. It cannot be undone.";
  const pull = `The console cannot tell whether it holds work that was neither pulled nor pushed. \`onggi pull ${id.slice(0, 8)}\` brings that home first.`;
  const stakes = [h("p", running > 0 && `This ends its ${counted(running, "running session")}. `, fate), h("p.banner.warn", prose(pull))];
  if (!(await confirm(`Delete ${name}?`, stakes, "Delete workspace"))) return;
  const { trashed } = await send("DELETE", path`/v1/workspaces/${id}`);
  notify(trashed ? `Deleted ${name}. It can be restored from the trash until ${moment(trashed.purgeAt)}.` : `Deleted ${name} for good.`);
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
