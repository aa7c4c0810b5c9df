// A run's patch, a file at a time. Only the start of a long one is drawn.

import { path, request } from "../api.js";
import { h } from "../dom.js";
import { button, empty, loading, prose } from "../parts.js";
import { counted } from "../wording.js";

const MOST_LINES = 5000;
const MOST_BYTES = 1_000_000;
const KINDS = { "+": "added", "-": "removed", " ": "same" };

/** Git's patch as files, each with a name, remarks, and rows of [kind, old line, new line, text]. */
function parse(lines) {
  const files = [];
  let file, before, after;
  for (const line of lines) {
    const hunk = line.match(/^@@ -(\d+)(?:,\d+)? \+(\d+)/);
    if (line.startsWith("diff --git ")) {
      const names = line.slice("diff --git ".length);
      // The two names are the same but for a rename, which has lines of its own.
      file = { name: names.slice((names.length + 1) / 2).replace(/^("?)b\//, "$1"), remarks: [], rows: [] };
      files.push(file);
    } else if (!file) {
      continue;
    } else if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      file.rows.push(["hunk", "", "", line]);
    } else if (file.rows.length) {
      const kind = KINDS[line[0]];
      if (kind) file.rows.push([kind, kind !== "added" && before++, kind !== "removed" && after++, line.replace(/\r$/, "␍")]);
      else if (line) file.rows.push(["hunk", "", "", line]);
    } else if (/^(rename|copy) to /.test(line)) {
      file.name = line.replace(/^\w+ to /, "");
    } else if (/^(new|deleted|old|rename|copy|GIT binary|Binary) /.test(line)) {
      file.remarks.push(line.replace(/^(\w+ file) mode 100644/, "$1").replace(/^(GIT binary|Binary) .*/, "binary"));
    }
  }
  return files;
}

function tally(rows) {
  const count = (wanted) => rows.filter(([kind]) => kind === wanted).length;
  return h("span.tally", h("span.good", `+${count("added")}`), " ", h("span.bad", `−${count("removed")}`));
}

function fileView({ name, remarks, rows }) {
  const row = ([kind, before, after, text]) =>
    h(`div.line.${kind}`, h("span", { "data-line": before }), h("span", { "data-line": after }), h("span", text));
  const summary = h("summary", h("code", name), h("span.muted", remarks.join(", ")), tally(rows));
  return h("details.card.diff", { open: true }, summary, rows.map(row));
}

function download(patch, name) {
  // With any other type, the blob could be opened as a page of this origin.
  const href = URL.createObjectURL(new Blob([patch], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function runDiff(signal, { id }) {
  const element = h("div", loading());
  let status;

  async function load() {
    try {
      const patch = await (await request("GET", path`/v1/runs/${id}/patch`, { signal })).blob();
      const lines = (await patch.slice(0, MOST_BYTES).text()).split("\n");
      const files = parse(lines.slice(0, MOST_LINES));
      const cut = patch.size > MOST_BYTES || lines.length > MOST_LINES;
      const again = status === "running" && button("Refresh", load);
      const save = button("Download patch", () => download(patch, `${id.slice(0, 8)}.patch`));
      if (!patch.size) return element.replaceChildren(empty("No changes", "The run has left every file as it was.", again));
      const summary = cut
        ? h("p.banner.warn", prose("Only the start of this long patch is shown. The download has all of it."))
        : h("p", `${counted(files.length, "file")} changed `, tally(files.flatMap((each) => each.rows)));
      element.replaceChildren(h("div.diff-summary", summary, h("div.actions", again, save)), ...files.map(fileView));
    } catch (error) {
      element.replaceChildren(empty("The diff cannot be shown", error.message, error.status !== 403 && button("Try again", load)));
    }
  }

  return {
    element,
    show(run) {
      if (run.status === status) return;
      status = run.status;
      load();
    },
  };
}
