// What the user and the organization hold against their quotas, and what the user has spent.

import { get, path, send } from "../api.js";
import { h, update } from "../dom.js";
import { entitle, loading, table } from "../parts.js";
import { poll } from "../polling.js";
import { number } from "../wording.js";

const PROTOCOL = "/ai-optimizer/v1beta";
const DAYS = 30;
const NEARLY_FULL = 0.9;
const QUOTAS = [
  ["Sandboxes", "Workspaces", 1, ""],
  ["CpuMillicores", "CPU", 1000, ""],
  ["RamBytes", "Memory", 2 ** 30, " GiB"],
  ["PvcSizeBytes", "Disk", 2 ** 30, " GiB"],
];

function gauge(usage, [kind, label, size, unit]) {
  const [used, limit] = [usage[`current${kind}`], usage[`max${kind}`]];
  const limited = limit !== undefined;
  const share = limit ? Math.min(used / limit, 1) : Number(limited);
  const meter = { role: "meter", "aria-label": label, "aria-valuenow": Math.round(share * 100), style: `--share: ${share}` };
  return h(
    "div.gauge",
    h("p.muted", label),
    h("p", h("b.figure", number(used / size, 2)), h("span.muted", limited && ` of ${number(limit / size, 2)}`, unit)),
    limited ? h(share >= NEARLY_FULL ? "div.meter.full" : "div.meter", meter) : h("p.unlimited", "No limit"),
  );
}

const quota = (title, usage) => h("section", h("h2", title), h("div.card.gauges", QUOTAS.map((each) => gauge(usage, each))));

function spending(label, { runs = 0, tokens = 0, sandboxHours = 0 } = {}) {
  const cells = Object.entries({ Runs: number(runs), Tokens: number(tokens), Hours: number(sandboxHours, 2) });
  return h("tr", h("td", label), cells.map(([unit, text]) => h("td", { "data-label": unit }, text)));
}

export function usagePage(signal) {
  entitle("Usage");
  const content = h("div", loading());
  let organizationId;

  async function load(limit) {
    organizationId ??= (await send("POST", `${PROTOCOL}/workspace-tokens:verifyKey`)).organizationId;
    const since = new Date(Date.now() - DAYS * 86_400_000).toISOString();
    const totals = ["user", "tag"].map((by) => get(path`/v1/usage?by=${by}&since=${since}`, limit));
    return Promise.all([get(PROTOCOL + path`/organizations/${organizationId}/quotas:usage`, limit), ...totals]);
  }

  function show([quotas, byUser, byTag]) {
    const tagged = byTag.items.filter((each) => each.key).map((each) => spending(h("code", each.key), each));
    const spent = table("spending", ["Tag", "Runs", "Tokens", "Sandbox hours"], [spending(h("b", "Everything"), byUser.items[0]), tagged]);
    update(content, quota("Your quota", quotas.userUsage), quota("Your organization's quota", quotas.orgUsage), h("section", h("h2", `Your last ${DAYS} days`), spent));
  }

  const { trouble } = poll(signal, load, show, { restMs: 10_000 });
  const heading = h("div.heading", h("div", h("h1", "Usage"), h("p.muted", "A hibernated workspace uses no CPU or memory")));
  return h("div.page", heading, trouble, content);
}
