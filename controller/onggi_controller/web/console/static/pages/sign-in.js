// Signs in by a link, an API key or the organization's identity provider. No key is kept.

import { PROOF_KEY, get, send } from "../api.js";
import { h, update } from "../dom.js";
import { entitle, jar, prose } from "../parts.js";

const PROVIDER_PROBLEMS = new Map([
  ["not-allowed", "That account may not join this server. Ask its operator to let you in."],
  ["denied", "The sign-in was cancelled at your identity provider."],
]);

export const providerProblem = (word) =>
  PROVIDER_PROBLEMS.get(word) ?? "The identity provider failed. Try again; the server's log says why.";

export async function signIn(credential) {
  localStorage.setItem(PROOF_KEY, (await send("POST", "/console/session", credential)).proof);
}

export function signInPage(signal, problem, done) {
  entitle("Sign in");
  const trouble = h("div", { role: "alert" });
  const provider = h("div.provider");
  const key = h("input", { id: "key", type: "password", required: true, autocomplete: "off" });
  const complain = (text) => update(trouble, text && h("p.banner.bad", prose(text)));

  async function onsubmit(event) {
    event.preventDefault();
    try {
      await signIn({ key: key.value });
      done();
    } catch (error) {
      complain(error.message);
      key.select();
    }
  }

  complain(problem);
  const offer = h("a.button.primary", { href: "oidc" }, "Continue with single sign-on");
  get("/console/sign-in-methods", signal).then(
    ({ oidc }) => update(provider, oidc && [offer, h("p.or", "or")]),
    (error) => complain(error.message),
  );
  const form = h("form", { onsubmit }, h("label", { for: "key" }, "API key"), key, h("button.button.primary", "Sign in"));
  return h(
    "main.sign-in",
    jar(72),
    h("h1", "Onggi"),
    h("p.muted", "Pick your session up where you left it."),
    h("div.card", trouble, provider, form),
    h("p.muted", prose("Or run `onggi console` for a link that signs you in.")),
  );
}
