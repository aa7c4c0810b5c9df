// The end of a run's log, which grows as the run does. Every field of an event is untrusted.

import { get, path } from "../api.js";
import { h, update } from "../dom.js";
import { prose } from "../parts.js";

const MOST_EVENTS = 2000;
const MOST_CHARACTERS = 1_000_000;
const CHECK_LINES = 20;

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? undefined) ?? "");
const plain = (value) => asText(value).replace(/\x1b\[[\d;]*[mK]/g, "").replace(/\r\n?/g, "\n");

function entry(event) {
  switch (event.type) {
    case "turn_started":
      return h("div.turn", `Turn ${plain(event.turn)}`);
    case "output":
      return h("span", plain(event.text));
    case "message":
      return h("div.message", plain(event.text));
    case "tool":
      return h("div.tool", h("b", plain(event.name)), " ", plain(event.summary));
    case "error":
      return h("div.verdict.bad", h("b", "Error "), plain(event.text));
    case "notice":
      return h("div.verdict", plain(event.text));
    case "check": {
      if (event.passed === true) return h("div.verdict.good", h("b", "The check passed"));
      const output = plain(event.output).trimEnd().split("\n").slice(-CHECK_LINES).join("\n");
      return h("div.verdict.bad", h("b", `The check failed with status ${plain(event.exitCode)}\n`), output);
    }
    case "status":
      return event.status !== "running" && h("div.turn", [event.status, event.reason].map(plain).filter(Boolean).join(": "));
  }
}

export function runLog(signal, { id, prompt, until }) {
  const note = h("div", { role: "status" });
  const lines = h("div.card.log", { role: "log", "aria-label": "Log", "aria-live": "off" });
  const task = (prompt.trim().includes("\n") || prompt.length > 80) && h("p.card.prompt", { tabindex: 0 }, prompt);
  let offset = 0;
  let characters = 0;
  let reading = false;
  let cut = false;

  function append(events) {
    const page = document.scrollingElement;
    const following = lines.firstChild && page.scrollHeight - page.scrollTop - page.clientHeight < 40;
    for (const line of events.map(entry).filter(Boolean)) {
      characters += line.textContent.length;
      lines.append(line);
    }
    while (lines.childElementCount > MOST_EVENTS || (characters > MOST_CHARACTERS && lines.childElementCount > 1)) {
      characters -= lines.firstChild.textContent.length;
      lines.firstChild.remove();
      cut = true;
    }
    if (following) page.scrollTop = page.scrollHeight;
  }

  async function show(run) {
    if (reading) return;
    reading = true;
    if (run.events - offset > MOST_EVENTS) [offset, cut] = [run.events - MOST_EVENTS, true];
    try {
      while (offset < run.events) {
        const { events, next } = await get(path`/v1/runs/${id}/events?offset=${offset}`, signal);
        if (!events.length) break;
        append(events);
        offset = next;
      }
      update(note, cut && h("p.banner", prose(`This is the end of a long log. \`onggi runs logs ${id.slice(0, 8)}\` has all of it.`)));
    } catch (error) {
      update(note, h("p.banner.bad", error.message));
    }
    reading = false;
  }

  return { element: h("div", task, until && h("p.muted.until", "Until ", h("code", until), " passes"), note, lines), show };
}
