// What holds for every htmx request: the CSRF header, errors, and regions that keep themselves current.
import { tenantHeader } from "./tenant.js";
import { toast, withdraw } from "./toasts.js";

// Events on <body> that live regions name in hx-trigger. A hidden tab gets none.
const TICKS_MS = { tick: 2000, "slow-tick": 10000 };
export const UNREACHABLE = "The server can't be reached.";

const offline = document.getElementById("offline");
const lastReply = new WeakMap();

export const csrfHeader = () => ({ ...tenantHeader, "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content });
export const announce = (name) => document.body.dispatchEvent(new Event(name));

const isLive = (element) => element.hasAttribute("data-live");

export function report(source, message) {
  // A dialog may have been closed while its request was under way.
  const place = source.isConnected && source.closest("form")?.querySelector(".form-error");
  if (!place) return toast(message, "bad");
  place.textContent = message;
  place.scrollIntoView({ block: "nearest" });
}

/** Why a request was refused, in the server's own words if it gave any. */
export function explain(xhr) {
  try {
    return JSON.parse(xhr.responseText).error.message;
  } catch {
    return `The server couldn't do that (error ${xhr.status}). Try again.`;
  }
}

function setReachable(reachable) {
  const returned = reachable && !offline.hidden;
  offline.hidden = reachable;
  if (!returned) return;
  withdraw(UNREACHABLE);
  announce("reconnected");
}

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb !== "get") Object.assign(detail.headers, csrfHeader());
});

document.addEventListener("htmx:beforeRequest", ({ target }) => {
  if (target.matches("form")) target.querySelector(".form-error")?.replaceChildren();
});

/** Whether new content would take a spinner, an open menu, a plot's readout or a selection from under the user's hands. */
function inUse(region) {
  const selection = getSelection();
  return (
    region.querySelector(".htmx-request:not([data-live])") !== null ||
    (CSS.supports("selector(:open)") && region.querySelector("select:open") !== null) ||
    region.querySelector(".readout:not(:empty)") !== null ||
    (!selection.isCollapsed && region.contains(selection.anchorNode))
  );
}

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { xhr, target } = detail;
  const source = detail.requestConfig.elt;
  // A proxy answers with these while the portal is down, and so does the portal while it stops.
  setReachable(!(isLive(source) && [502, 503, 504].includes(xhr.status) && !xhr.getResponseHeader("HX-Reswap")));
  if (xhr.status >= 400) {
    detail.isError = false;
    detail.shouldSwap = xhr.getResponseHeader("HX-Reswap") !== null;
    if (!detail.shouldSwap && !isLive(source)) report(source, explain(xhr));
  }
  if (isLive(source) && (!source.isConnected || inUse(target) || lastReply.get(target) === xhr.responseText)) {
    detail.shouldSwap = false;
  }
  if (detail.shouldSwap) lastReply.set(target, xhr.responseText);
});

document.addEventListener("htmx:sendError", ({ target }) => {
  setReachable(false);
  if (!isLive(target)) report(target, UNREACHABLE);
});

for (const [name, interval] of Object.entries(TICKS_MS)) {
  const tick = () => document.hidden || announce(name);
  setInterval(tick, interval);
  document.addEventListener("visibilitychange", tick);
}
