// Signs in, draws the frame, and shows the page that the address names.
// A page is a function of an AbortSignal, which ends its polls and sockets when it is left.

import { PROOF_KEY, get, proof, send } from "./api.js";
import { attempt, clearNotices, closeDialogs, notify } from "./dialogs.js";
import { h, update } from "./dom.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { providerProblem, signIn, signInPage } from "./pages/sign-in.js";
import { usagePage } from "./pages/usage.js";
import { workspacePage } from "./pages/workspace.js";
import { workspacesPage } from "./pages/workspaces.js";
import { button, empty, jar, loading, navigation } from "./parts.js";

const SECTIONS = [["#/", "Workspaces"], ["#/runs", "Runs"], ["#/usage", "Usage"]];
const ROUTES = [
  [/^(?:#\/?)?$/, "#/", workspacesPage],
  [/^#\/w\/([\w-]+)(?:\/(terminal|runs|egress)(?:\/([\w-]+))?)?$/, "#/", workspacePage],
  [/^#\/runs$/, "#/runs", runsPage],
  [/^#\/runs\/([\w-]+)(?:\/(diff))?$/, "#/runs", runPage],
  [/^#\/usage$/, "#/usage", usagePage],
];

const app = document.getElementById("app");
let visit = new AbortController();
let me = null;

function leavePage() {
  visit.abort();
  closeDialogs();
  visit = new AbortController();
  return visit.signal;
}

function showSignIn(problem) {
  me = null;
  clearNotices();
  app.replaceChildren(signInPage(leavePage(), problem, start));
  app.querySelector("input").focus();
}

async function signOut() {
  await send("DELETE", "/console/session");
  localStorage.removeItem(PROOF_KEY);
  showSignIn();
}

function showPage() {
  const signal = leavePage();
  const [pattern, section, page] = ROUTES.find(([each]) => each.test(location.hash)) ?? [];
  const content = page
    ? page(signal, ...location.hash.match(pattern).slice(1))
    : empty("No such page", "The address may be mistyped.", h("a.button", { href: "#/" }, "See your workspaces"));
  const main = h("main", { tabindex: -1 }, content);
  const header = h(
    "header.top",
    h("a.brand", { href: "#/", "aria-label": "Onggi" }, jar(26), h("span", "Onggi")),
    navigation("Sections", SECTIONS, section),
    h("span.me", { title: `${me.username}, of ${me.organization}` }, me.username),
    button("Sign out", () => attempt(signOut), "quiet"),
  );
  app.replaceChildren(header, main);
  main.focus();
}

async function start() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.has("link") || given.has("error")) history.replaceState(null, "", location.pathname);
  if (given.has("error")) return showSignIn(providerProblem(given.get("error")));
  const signal = leavePage();
  me = null;
  app.replaceChildren(h("main", loading()));
  if (given.has("link")) {
    try {
      await signIn({ code: given.get("link") });
    } catch (error) {
      if (!proof()) return showSignIn(error.message);
      // This browser is signed in already, perhaps by the same link.
      notify(error.message, { failure: true });
    }
  }
  if (!proof()) return showSignIn();
  try {
    me = await get("/v1/me", signal);
    showPage();
  } catch (error) {
    if (signal.aborted) return;
    update(app, h("main", empty("The console cannot start", error.message, button("Try again", start, "primary"))));
  }
}

addEventListener("hashchange", () => (me && !/^#(link|error)=/.test(location.hash) ? showPage() : start()));
addEventListener("signedout", () => showSignIn("Your sign-in has ended. Sign in again to go on."));
addEventListener("storage", (event) => event.key === PROOF_KEY && start());
start();
