// One session on the page: its screen, its connection and the connection's status line.

import { h, update } from "../dom.js";
import { link } from "./link.js";
import { openScreen } from "./screen.js";
import { touchKeys } from "./touch-keys.js";

const RESIZE_MS = 80;

function describe(state, code, readOnly) {
  if (state === "lost") return h("span.warn", "Reconnecting… What you type is not sent.");
  if (state === "ended") return h("span.warn", code === undefined ? "The session has ended." : `The session ended with status ${code}.`);
  return h("span.good", readOnly ? "Watching, read-only" : "Connected");
}

/** Fills `panel`, which must be on the page, until `signal` aborts. Gives the xterm.js terminal. */
export function showSession(signal, panel, session, { leave, changed }) {
  const host = h("div.screen");
  const state = h("span", { role: "status" }, "Connecting…");
  const hint = h("span.hint", h("kbd", "Ctrl+Shift+X"), " leaves the terminal");
  const footer = h("div.link-state", state, hint);
  panel.replaceChildren(host, footer);

  const { terminal, room } = openScreen(host, {
    readOnly: session.readOnly,
    onText: (text) => connection.type(new TextEncoder().encode(keys.modified(text))),
    onBytes: (bytes) => connection.type(bytes),
    leave,
  });
  terminal.textarea.setAttribute("aria-description", hint.textContent);
  const keys = touchKeys(terminal);
  if (!session.readOnly) footer.after(keys.element);
  const connection = link(signal, terminal, session, (now, code) => {
    update(state, describe(now, code, session.readOnly));
    if (now !== "live") changed();
  });

  // This requests a size. The worker decides, and may choose another viewer's.
  function fit() {
    const size = room();
    if (size?.cols && size.rows) connection.resize(size.cols, size.rows);
  }
  let timer;
  const observer = new ResizeObserver(() => {
    clearTimeout(timer);
    timer = setTimeout(fit, RESIZE_MS);
  });
  fit();
  observer.observe(host, { box: "border-box" });
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    observer.disconnect();
    terminal.dispose();
  });
  return terminal;
}
