// A tab for each of a workspace's sessions. The address names the one in view, so a reload keeps it.

import { path, send } from "../api.js";
import { attempt, confirm } from "../dialogs.js";
import { h, update } from "../dom.js";
import { button, empty, tone } from "../parts.js";
import { isAsleep, sessionState } from "../wording.js";
import { canWake, wake } from "../workspace/controls.js";
import { showSession } from "./view.js";

function freeName(sessions) {
  const taken = new Set(sessions.map((each) => each.name));
  let name = "shell";
  for (let serial = 2; taken.has(name); serial++) name = `shell-${serial}`;
  return name;
}

const tool = (verb, onclick) =>
  h("button.button.quiet", { "aria-label": `${verb} tab`, onclick }, verb, h("span", "\u00a0tab"));

export function terminalTabs(signal, id, chosen, refresh) {
  const tabs = h("div.tabs", { role: "tablist", "aria-label": "Sessions", onkeydown: moveAlong });
  const tools = h("div.tools");
  const panel = h("div.panel", { role: "tabpanel", "aria-label": "Terminal" });
  let workspace, viewing, view, terminal, opening;
  let wantsFocus = true;

  const selected = () => tabs.querySelector("[aria-selected=true]");
  const focusTab = () => selected()?.focus();

  function select(name, { focus }) {
    [chosen, wantsFocus] = [name, focus];
    show(workspace);
  }

  function moveAlong(event) {
    const names = workspace.sessions.map((each) => each.name);
    const at = names.indexOf(chosen);
    const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % names.length, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    select(names.at(to), { focus: false });
    focusTab();
  }

  async function openShell() {
    if (opening) return;
    opening = true;
    const form = new FormData();
    const size = terminal && { cols: terminal.cols, rows: terminal.rows };
    form.set("request", JSON.stringify({ command: null, cwd: workspace.directory || null, ...size }));
    await attempt(async () => {
      const session = await send("POST", path`/w/${id}/api/session/${freeName(workspace.sessions)}`, form);
      workspace.sessions = [...workspace.sessions.filter((each) => each.name !== session.name), session];
      select(session.name, { focus: true });
    });
    opening = false;
    refresh();
  }

  async function close({ name, alive, startedAt }) {
    const stakes = h("p", "Its programs end, for everyone who is attached. Its files are kept.");
    if (alive && !(await confirm(`Close ${name}?`, stakes, "Close session"))) return;
    // While the question was open, the name may have passed to a new session.
    if (!workspace.sessions.some((each) => each.name === name && each.startedAt === startedAt)) return;
    await attempt(() => send("DELETE", path`/w/${id}/api/session/${name}`));
    wantsFocus = true;
    refresh();
  }

  function tab(session) {
    const { name } = session;
    const state = sessionState(session, workspace);
    const attributes = { role: "tab", "data-key": name, "aria-selected": String(name === chosen), tabindex: name === chosen ? 0 : -1 };
    const onclick = () => select(name, { focus: true });
    return h(`button.tab.${tone(state)}`, { ...attributes, onclick }, name, state !== "running" && [" ", h("small", state)]);
  }

  function placeholder() {
    const { status, message, role, owner } = workspace;
    const waker = canWake(workspace) && button("Wake it", () => attempt(() => wake(workspace)).then(refresh), "primary");
    if (isAsleep(workspace)) return empty(`This workspace is ${status}`, waker ? "Its files are kept, and its sessions come back when it wakes." : `${owner} can wake it.`, waker);
    if (status === "failed") return empty("This workspace has failed", message, waker);
    if (status !== "ready") return empty(status === "starting" ? "Starting…" : "Deleting…", message);
    if (role === "watcher") return empty("No sessions", "One will show here as soon as it starts.");
    return empty("No sessions", "Open a shell in the project's directory.", button("Open a shell", openShell, "primary"));
  }

  function show(latest) {
    if (signal.aborted) return;
    workspace = latest;
    const { sessions, status } = workspace;
    const readOnly = workspace.role === "watcher";
    const session = sessions.find((each) => each.name === chosen) ?? sessions.find((each) => each.alive) ?? sessions[0];
    if (session && !location.hash.endsWith(`/terminal/${session.name}`) && location.hash.startsWith(`#/w/${id}`)) {
      history.replaceState(null, "", path`#/w/${id}/terminal/${session.name}`);
    }
    chosen = session?.name;
    update(tabs, sessions.map(tab));
    update(tools, !readOnly && status === "ready" && [tool("New", openShell), session && tool("Close", () => close(session))]);

    const wanted = status === "ready" && session ? `${chosen} ${session.startedAt} ${readOnly}` : undefined;
    if (wanted !== viewing) {
      view?.abort();
      panel.replaceChildren();
      selected()?.scrollIntoView({ block: "nearest", inline: "nearest" });
      [viewing, view] = [wanted, new AbortController()];
      const hooks = { leave: focusTab, changed: refresh };
      terminal = wanted && showSession(AbortSignal.any([signal, view.signal]), panel, { id, name: chosen, readOnly }, hooks);
    }
    if (!terminal) return update(panel, placeholder());
    if (wantsFocus) terminal.focus();
    wantsFocus = false;
  }

  return { element: h("div.console", h("div.tab-bar", tabs, tools), panel), show };
}
