// The user's deleted workspaces, each of which can be restored until it is purged.

import { get, path, send } from "../api.js";
import { attempt, notify } from "../dialogs.js";
import { h, update } from "../dom.js";
import { button, when } from "../parts.js";
import { poll } from "../polling.js";
import { moment } from "../wording.js";

const REST_MS = 10_000;

async function restore({ id }) {
  const { name } = await send("POST", path`/v1/workspaces/${id}:restore`);
  notify(`Restored ${name}. It has no secrets or shares.`);
  location.hash = path`#/w/${id}`;
}

function row(workspace) {
  return h(
    "li.trash-row",
    { "data-key": workspace.id },
    h("div", h("b", workspace.name), h("p.muted", `${workspace.id.slice(0, 8)} · Deleted `, when(workspace.deletedAt), ` · Kept until ${moment(workspace.purgeAt)}`)),
    button("Restore", (event) => event.detail < 2 && attempt(() => restore(workspace))),
  );
}

/** Shows nothing while the trash is empty. */
export function trashSection(signal) {
  const section = h("details.trash", { hidden: true });
  function show({ items }) {
    section.hidden = !items.length;
    update(section, h("summary", `Trash (${items.length})`), h("ul.card", items.map(row)));
  }
  poll(signal, (each) => get("/v1/trash", each), show, { restMs: REST_MS });
  return section;
}
