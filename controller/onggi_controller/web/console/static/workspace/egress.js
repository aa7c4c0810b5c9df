// What a workspace has tried to reach, what was blocked, and the policy that decided.

import { get, path, send } from "../api.js";
import { attempt, confirm, notify } from "../dialogs.js";
import { h, update } from "../dom.js";
import { badge, button, empty, loading, table, when } from "../parts.js";
import { poll } from "../polling.js";
import { allow } from "./approvals.js";

const MOST_ENTRIES = 200;

const destination = ({ host, port }) => `${host.includes(":") ? `[${host}]` : host}:${port}`;
const spaced = (word) => word.replaceAll("-", " ");

function logRow(entry) {
  const cells = [h("code", destination(entry)), badge(entry.allowed ? "allowed" : "blocked"), spaced(entry.reason), when(entry.time)];
  return h("tr", cells.map((cell) => h("td", cell)));
}

export function egressLog(signal, id, refreshWorkspace) {
  const base = path`/v1/workspaces/${id}/egress`;
  const content = h("div", loading());
  const element = h("div", content);
  let workspace, loaded, polling;

  const change = (action) => () => attempt(action).then(polling.refresh).then(refreshWorkspace);

  // The sandbox can reorder this list under the pointer, so a click asks for confirmation.
  async function grant(entry) {
    const stakes = [h("p.host", entry), h("p", `Any program in ${workspace.name} will be able to send it data.`)];
    if (await confirm("Allow this host?", stakes, "Allow", "primary")) await allow(id, entry);
  }

  async function revoke(entry) {
    await send("DELETE", base + path`/grants?entry=${entry}`);
    notify(`Took back ${entry}.`);
  }

  function draw() {
    if (!loaded) return;
    const [{ entries }, policy] = loaded;
    const owner = workspace.role === "owner";
    const item = (entry, note, control, key = entry) =>
      h("li", { "data-key": key }, h("div", h("code", entry), h("p.muted", note)), control);
    const control = (verb, entry, action) =>
      button(verb, change(() => action(entry)), "plain", { "aria-label": `${verb} ${entry}` });
    const blocked = workspace.blocked.map((each) => {
      const entry = destination(each);
      return item(entry, spaced(each.reason), owner && each.grantable && policy.grantsEnabled && control("Grant", entry, grant));
    });
    const rules = policy.rules.map(({ entry, effect, source }) =>
      item(entry, `${effect} · ${spaced(source)}`, owner && source === "grant" && control("Revoke", entry, revoke), `${effect} ${source} ${entry}`),
    );
    const log = entries.length
      ? table("egress", ["Destination", "Decision", "Reason", "When"], entries.map(logRow).reverse())
      : empty("No connections yet", "Each one that the sandbox tries will be listed here.");
    const rest = policy.denyByDefault ? "Every other host is blocked." : "Every other public host is allowed.";
    const more = entries.length === MOST_ENTRIES && h("p.muted", `These are the newest ${MOST_ENTRIES}. `, h("code", "onggi egress log"), " has more.");
    update(content, h(
      "div.columns",
      h("section", h("h2", "Log"), log, more),
      h(
        "aside",
        blocked.length > 0 && h("section", { "data-key": "blocked" }, h("h2", "Blocked"), h("ul.card.hosts", blocked)),
        h("section", { "data-key": "policy" }, h("h2", "Policy"), h("ul.card.hosts", rules, h("li.muted", rest))),
      ),
    ));
  }

  const load = (limit) => Promise.all([get(`${base}/log?limit=${MOST_ENTRIES}`, limit), get(base, limit)]);
  return {
    element,
    show(latest) {
      workspace = latest;
      if (workspace.role === "watcher") {
        return element.replaceChildren(empty("Not for watchers", "The egress log is for those who can use the workspace."));
      }
      if (!polling) {
        polling = poll(signal, load, (both) => {
          loaded = both;
          draw();
        });
      }
      if (!element.contains(polling.trouble)) element.replaceChildren(polling.trouble, content);
      draw();
    },
  };
}
