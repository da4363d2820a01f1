import { tenantHeader } from "./tenant.js";

/** The JSON at an address, or null for "nothing new". A refusal throws with the server's own words. */
export async function fetchJson(address, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== null);
  const whole = given.length ? `${address}?${new URLSearchParams(given)}` : address;
  const reply = await fetch(whole, { headers: tenantHeader }).catch(() => {
    throw new Error("The server can't be reached.");
  });
  if (reply.status === 204) return null;
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  throw new Error(body?.error?.message ?? `The server couldn't do that (error ${reply.status}).`);
}
