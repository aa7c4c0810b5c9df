// The keys that a phone's keyboard lacks. Ctrl holds for the next key.

import { h } from "../dom.js";

const ARROWS = [["←", "Left", "D"], ["↓", "Down", "B"], ["↑", "Up", "A"], ["→", "Right", "C"]];

export function touchKeys(terminal) {
  const key = (label, name, onclick) => h("button", { type: "button", "aria-label": name, onclick }, label);
  const control = key("Ctrl", "Ctrl", () => hold(!isHeld()));
  const isHeld = () => control.ariaPressed === "true";
  const hold = (held) => (control.ariaPressed = String(held));
  const arrow = (final) => () => {
    const start = isHeld() ? "[1;5" : terminal.modes.applicationCursorKeysMode ? "O" : "[";
    terminal.input(`\x1b${start}${final}`);
  };
  hold(false);
  const element = h(
    "div.touch-keys",
    // Keeps the focus in the terminal, and so the keyboard on the screen.
    { role: "group", "aria-label": "Extra keys", onmousedown: (event) => event.preventDefault() },
    key("Esc", "Esc", () => terminal.input("\x1b")),
    key("Tab", "Tab", () => terminal.input("\t")),
    control,
    ARROWS.map(([label, name, final]) => key(label, name, arrow(final))),
  );

  function modified(text) {
    const held = isHeld();
    hold(false);
    return held && /^[ @-_a-z]$/.test(text) ? String.fromCharCode(text.charCodeAt(0) & 0x1f) : text;
  }

  return { element, modified };
}
