// npm's oidc-provider with a page that picks an account. tests/support/oidc.py starts and steers it.
import http from "node:http";
import { generateKeyPairSync } from "node:crypto";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const { default: Provider } = await import(createRequire(`${process.argv[2]}/`).resolve("oidc-provider"));

const state = { accounts: {}, token_seconds: 3600, down: false, token_delay: 0, issued: [], grants: [] };
const server = http.createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://localhost:${server.address().port}`;

const provider = new Provider(issuer, {
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["only for tests"] },
  claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
  conformIdTokenClaims: false,
  features: { devInteractions: { enabled: false }, registration: { enabled: true } },
  findAccount: (_, id) => state.accounts[id] && { accountId: id, claims: () => ({ ...state.accounts[id], sub: id }) },
  pkce: { required: () => true },
  rotateRefreshToken: true,
  clockTolerance: 0,
  ttl: { AccessToken: () => state.token_seconds },
  renderError: (context, problem) => (context.body = problem),
});
provider.on("grant.success", (context) => {
  state.issued.push({ grant_type: context.oidc.params.grant_type, ...context.body });
});

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = new URL(request.url, issuer).searchParams.get("account");
  if (accountId === null) {
    const links = Object.keys(state.accounts).map((id) => `<p><a href="?account=${id}">${id}</a>`);
    response.setHeader("Content-Type", "text/html");
    return response.end(`<title>Provider</title><link rel="icon" href="data:,">${links.join("")}<p><a href="?account=">Refuse</a>`);
  }
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const grantId = await grant.save();
  state.grants.push(grantId);
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId } });
}

async function control(request, response) {
  const { revoke, ...changes } = JSON.parse(await text(request));
  Object.assign(Object.seal(state), changes); // An unknown setting is an error.
  if (revoke) for (const id of state.grants.splice(0)) await (await provider.Grant.find(id))?.destroy();
  response.end(JSON.stringify(state));
}

const serve = provider.callback();
server.on("request", async (request, response) => {
  try {
    if (request.url === "/control") return await control(request, response);
    if (state.down) return response.writeHead(503).end("Down for maintenance.");
    if (request.url.startsWith("/interaction/")) return await interact(request, response);
    if (request.url === "/token") await new Promise((later) => setTimeout(later, state.token_delay * 1000));
    await serve(request, response);
  } catch (error) {
    response.writeHead(400).end(String(error));
  }
});

console.log(`ready ${issuer}`);
process.stdin.on("end", () => process.exit()).resume();
