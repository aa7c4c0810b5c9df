// Shares and transfers a workspace. The owner first sees which credentials are at stake.

import { get, path, send } from "../api.js";
import { confirm, notify, openDialog } from "../dialogs.js";
import { h, update } from "../dom.js";
import { button, prose } from "../parts.js";

async function credentials(id) {
  const { items } = await get("/v1/secrets");
  const held = items.filter((each) => each.workspace === id || each.allowedIn.includes(id));
  const line = ({ name, hosts }) => h("li", h("code", name), ` for ${hosts.join(", ") || "no host yet"}`);
  return held.length > 0 && h("ul", held.map(line));
}

async function agreesToUse({ id, name }, user) {
  const held = await credentials(id);
  const warning = `They can act as you through your credentials there: ${held ? "these, and any that you add." : "none yet, but any that you add."}`;
  const stakes = [h("p", `${user} will be able to read and change every file in ${name}.`), h("div.banner.warn", warning, held)];
  return confirm(`Let ${user} use ${name}?`, stakes, "Share for use", "primary");
}

async function agreesToTransfer({ id, name }, user) {
  const held = await credentials(id);
  const stakes = [
    h("p", `${user} will own it, with its files and conversations. You lose your access, and cannot take it back.`),
    h("p", prose(`\`onggi pull ${id.slice(0, 8)}\` brings your work home first.`)),
    held && h("div.banner.warn", "These credentials of yours stop working there:", held),
  ];
  return confirm(`Hand ${name} over to ${user}?`, stakes, "Transfer");
}

export async function openSharing(workspace) {
  const base = path`/v1/workspaces/${workspace.id}`;
  const shareOf = (user) => base + path`/shares/${user}`;
  const people = h("ul.people");
  const trouble = h("div", { role: "alert" });
  const user = h("input", { required: true, autocomplete: "off", autocapitalize: "none", spellcheck: "false", placeholder: "User name", "aria-label": "Teammate", autofocus: true });
  const choices = { watch: "Can watch", use: "Can use", own: "New owner" };
  const access = h("select", { "aria-label": "Access" }, Object.entries(choices).map(([value, text]) => h("option", { value }, text)));

  async function list() {
    const { items } = await get(`${base}/shares`);
    const person = ({ user: name, readOnly }) => {
      const revoke = () => change(() => send("DELETE", shareOf(name)));
      const control = button("Revoke", revoke, "risky", { "aria-label": `Revoke ${name}` });
      return h("li", { "data-key": name }, h("b", name), h("span.muted", readOnly ? "can watch" : "can use"), control);
    };
    update(people, h("li", h("b", workspace.owner), h("span.muted", "owner")), items.map(person));
  }

  async function change(action) {
    update(trouble);
    try {
      await action();
      if (dialog.open) await list();
    } catch (error) {
      update(trouble, h("p.banner.bad", prose(error.message)));
    }
    user.focus();
  }

  async function grant(name, level) {
    if (level === "own") {
      if (!(await agreesToTransfer(workspace, name))) return;
      await send("POST", `${base}:transfer`, { user: name });
      dialog.close();
      notify(`${name} now owns ${workspace.name}.`);
      location.hash = "#/";
    } else if (level === "watch" || (await agreesToUse(workspace, name))) {
      await send("PUT", shareOf(name), { readOnly: level === "watch" });
      user.value = "";
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    if (user.value.trim()) change(() => grant(user.value.trim(), access.value));
  }

  await list();
  const dialog = openDialog(
    `Share ${workspace.name}`,
    h("p.muted", "A watcher sees its terminals and its runs' logs, and can change nothing. Revoking ends open connections."),
    h("form.share", { onsubmit }, user, access, h("button.button.primary", "Add")),
    trouble,
    people,
    h("div.actions", button("Done", () => dialog.close())),
  );
}
