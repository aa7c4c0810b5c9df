// The certified `oidc-provider` on a loopback port, which it prints. It insists on PKCE.
// Whoever signs in gives their claims, as JSON, in the interaction's `claims` parameter.
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const [library, ...callbacks] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(library));
const accounts = new Map();
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [
    { client_id: "onggi", client_secret: "a secret+of/ours", redirect_uris: callbacks },
    { client_id: "public", token_endpoint_auth_method: "none", redirect_uris: callbacks },
  ],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["preferred_username", "groups"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, accountId) => ({ accountId, claims: () => accounts.get(accountId) }),
});
const protocol = provider.callback();

async function interact(request, response, claims) {
  const { params } = await provider.interactionDetails(request, response);
  if (!claims.sub) {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  accounts.set(claims.sub, claims);
  const grant = new provider.Grant({ accountId: claims.sub, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: claims.sub }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

server.on("request", (request, response) => {
  const url = new URL(request.url, issuer);
  if (!url.pathname.startsWith("/interaction/")) return protocol(request, response);
  return interact(request, response, JSON.parse(url.searchParams.get("claims")));
});
process.stdin.on("end", () => process.exit()).resume();
console.log(`issuer ${issuer}`);
