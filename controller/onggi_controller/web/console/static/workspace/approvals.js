// Asks the owner about connections that are not listed. They wait only while the page is in view.
//
// The sandbox chooses when a question comes, so it must not be able to catch a click or a key that
// was meant for something else. One question shows at a time and never takes the focus. Each has
// buttons of its own, which stay dead until it has been in view, with no click on it, for a moment.

import { openSocket, path, send } from "../api.js";
import { attempt, notify } from "../dialogs.js";
import { h, update } from "../dom.js";
import { button } from "../parts.js";

const ARMING_MS = 1000;
const RETRY_MS = 2000;
const GRANTS_ARE_OFF = 4004;

export async function allow(id, entry) {
  const { warning } = await send("POST", path`/v1/workspaces/${id}/egress/grants`, { entry });
  notify(warning ? `${entry} is still closed: ${warning}` : `Allowed ${entry}.`, { failure: Boolean(warning) });
}

async function refuse(id, entry) {
  await send("POST", path`/v1/workspaces/${id}/egress/refusals`, { entry });
  notify(`Refused ${entry}.`);
}

export function approvals(signal, id) {
  const element = h("div.approvals", { "aria-live": "polite", tabindex: -1 });
  let waiting = [];
  let current, armed, arming, socket, wanted, off;

  function draw() {
    const entry = current;
    const answer = (how) => () => {
      element.focus();
      disarm();
      attempt(() => how(id, entry));
    };
    const card = entry && h(
      "section.question",
      { "data-key": entry, "aria-label": "Pending approval" },
      h("p", "The sandbox wants to connect to"),
      h("p.host", entry),
      h(
        "div.actions",
        h("span.muted", waiting.length > 1 && `${waiting.length - 1} more waiting`),
        button("Refuse", answer(refuse), "plain", { disabled: !armed }),
        button("Allow", answer(allow), "primary", { disabled: !armed }),
      ),
    );
    update(element, card);
  }

  function disarm() {
    clearTimeout(arming);
    armed = false;
    arming = setTimeout(() => {
      armed = true;
      draw();
    }, ARMING_MS);
    draw();
  }

  function hear(entries) {
    waiting = entries;
    if (entries.includes(current)) return draw();
    current = entries[0];
    disarm();
  }

  function listen() {
    if (!wanted || off || document.hidden || signal.aborted) return socket?.close();
    if (socket) return;
    socket = openSocket(path`/w/${id}/v1/questions`);
    socket.onmessage = ({ data }) => hear(JSON.parse(data).questions.map((each) => each.entry));
    socket.onclose = ({ code }) => {
      socket = null;
      off = code === GRANTS_ARE_OFF;
      hear([]);
      setTimeout(listen, RETRY_MS);
    };
  }

  element.addEventListener("pointerdown", () => armed || disarm(), { capture: true });
  document.addEventListener("visibilitychange", listen, { signal });
  signal.addEventListener("abort", listen);
  return {
    element,
    show(workspace) {
      wanted = workspace.role === "owner" && workspace.status === "ready";
      off &&= wanted;
      listen();
    },
  };
}
