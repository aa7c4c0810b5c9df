// Shows modal dialogs, and notices that need no answer.

import { h } from "./dom.js";
import { button, prose } from "./parts.js";

const NOTICE_MS = 5000;

/** A failure stays until it is dismissed. */
export function notify(text, { failure = false } = {}) {
  const dismiss = failure && button("Dismiss", () => notice.remove());
  const notice = h(failure ? "div.notice.bad" : "div.notice", h("span", prose(text)), dismiss);
  document.getElementById("notices").replaceChildren(notice);
  if (!failure) setTimeout(() => notice.remove(), NOTICE_MS);
}

/** Runs `action`, and tells the user if it fails. */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    notify(error.message, { failure: true });
  }
}

export const clearNotices = () => document.getElementById("notices").replaceChildren();

export function openDialog(title, ...content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", title), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** Cancel has the focus, so a stray Enter agrees to nothing. */
export function confirm(title, content, verb, kind = "danger") {
  const cancel = button("Cancel", () => dialog.close(), "plain", { autofocus: true });
  // The second half of a double click was aimed at what opened the dialog.
  const agree = button(verb, (event) => event.detail < 2 && dialog.close("yes"), kind);
  const dialog = openDialog(title, content, h("div.actions", cancel, agree));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}
