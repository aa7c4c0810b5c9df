// xterm.js, set up for a program that is not trusted. Nothing here handles OSC 52, so the program
// can neither read nor write the clipboard, and a link opens only after its address has been shown.

import { attempt, confirm } from "../dialogs.js";
import { h } from "../dom.js";
import { FitAddon } from "../vendor/addon-fit.mjs";
import { Terminal } from "../vendor/xterm.mjs";

const THEME = {
  background: "#1b1410", foreground: "#ede2d3", cursor: "#e8a868", selectionBackground: "#6b4a30",
  black: "#33281f", red: "#ee8572", green: "#a3c585", yellow: "#e8c070",
  blue: "#86b0dd", magenta: "#d59bc8", cyan: "#84c7bb", white: "#d9cdbd",
  brightBlack: "#998977", brightRed: "#ffa08e", brightGreen: "#bbdc9d", brightYellow: "#f7d68f",
  brightBlue: "#a3c8f0", brightMagenta: "#ebb5df", brightCyan: "#a0e0d4", brightWhite: "#fff8ee",
};
// These are the queries that xterm.js would answer. It also answers a request for focus reports.
const ANSWERED_CSI = [
  { final: "c" }, { prefix: ">", final: "c" }, { final: "n" }, { prefix: "?", final: "n" },
  { prefix: ">", final: "q" }, { intermediates: "$", final: "p" },
  { prefix: "?", intermediates: "$", final: "p" }, { prefix: "?", final: "h" },
];
const ANSWERED_OSC = [4, 10, 11, 12];

async function openLink(_, address) {
  const { href } = new URL(address);
  const stakes = [h("p", "A program in the sandbox wrote this link, and its text may not match where it goes."), h("p.host", href)];
  if (await confirm("Open this link?", stakes, "Open", "primary")) open(href, "_blank", "noopener,noreferrer");
}

/** The worker answers the program's queries. A reply from here would be a second, and count as typing. */
function onUserInput(terminal, listener) {
  let replying = false;
  function mute() {
    replying = true;
    queueMicrotask(() => (replying = false));
    return false;
  }
  for (const id of ANSWERED_CSI) terminal.parser.registerCsiHandler(id, mute);
  for (const id of ANSWERED_OSC) terminal.parser.registerOscHandler(id, mute);
  terminal.parser.registerDcsHandler({ intermediates: "$", final: "q" }, mute);
  terminal.onData((text) => replying || listener(text));
}

/** `leave` takes the focus out of the terminal, which keeps Tab for the program. */
export function openScreen(host, { readOnly, onText, onBytes, leave }) {
  const terminal = new Terminal({
    theme: THEME,
    fontFamily: getComputedStyle(host).getPropertyValue("--mono"),
    fontSize: matchMedia("(max-width: 700px)").matches ? 12 : 14,
    lineHeight: 1.15,
    scrollback: 10_000,
    disableStdin: readOnly,
    linkHandler: { activate: openLink },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(host);
  onUserInput(terminal, onText);
  terminal.onBinary((text) => onBytes(Uint8Array.from(text, (each) => each.charCodeAt(0))));

  const copy = () => terminal.hasSelection() && attempt(() => navigator.clipboard.writeText(terminal.getSelection()));
  terminal.attachCustomKeyEventHandler((event) => {
    if (readOnly && event.key === "Tab") return false;
    const key = event.ctrlKey && event.shiftKey && event.key.toUpperCase();
    const action = { X: leave, C: copy }[key];
    if (action && event.type === "keydown") {
      event.preventDefault();
      action();
    }
    return !action && key !== "V";
  });

  // An escape in pasted text could end the paste early, and the rest would run as typed.
  function paste(event) {
    event.preventDefault();
    event.stopPropagation();
    terminal.paste(event.clipboardData.getData("text/plain").replace(/(?![\t\r\n])\p{Cc}/gu, ""));
  }
  terminal.element.addEventListener("paste", paste, { capture: true });
  return { terminal, room: () => fit.proposeDimensions() };
}
