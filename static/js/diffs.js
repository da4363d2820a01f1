// Comparisons: parts that load as they come into view, the dialogs, and the tree of files.
import { localiseTimes } from "./times.js";

const dialog = document.getElementById("dialog");
const layouts = document.querySelectorAll(".layouts [data-view]");
// Two columns don't fit a phone, so there they must be asked for.
const narrow = matchMedia("(max-width: 52rem)").matches && !new URLSearchParams(location.search).has("view");

if (narrow) for (const link of layouts) link.ariaCurrent = link.dataset.view === "unified" ? "true" : null;

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (narrow && detail.elt.matches(".compare .pending")) detail.parameters.view = "unified";
  if (detail.elt.matches(".picker form") && detail.parameters.before) {
    // The field holds a minute in the reader's own zone, and all of that minute counts.
    const minute = new Date(detail.parameters.before).getTime();
    detail.parameters.before = Number.isNaN(minute) ? "" : new Date(minute + 59_999).toISOString();
  }
});

document.addEventListener("htmx:load", ({ target }) => localiseTimes(target));

document.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  if (target.matches(".pending")) target.classList.toggle("failed", detail.xhr.status !== 200);
});

document.body.addEventListener("reconnected", () => {
  for (const part of document.querySelectorAll(".pending.failed")) part.click();
});

document.addEventListener("click", ({ target }) => {
  if (target.closest(".choices a[data-panel]")) dialog.close();
  const link = target.closest(".tree a[href^='#']");
  if (!link) return;
  const card = document.getElementById(link.hash.slice(1));
  card.open = true;
  card.querySelector("summary").focus({ preventScroll: true });
});

dialog.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.patch) return;
  event.preventDefault();
  const { root, binary, fold } = form.elements;
  const options = new URLSearchParams({ root: root.value.trim(), binary: binary.checked, fold: fold.checked });
  const link = Object.assign(document.createElement("a"), { href: `${form.dataset.patch}&${options}`, download: "" });
  link.click();
  dialog.close();
});

// Restoring a file changes what "now" holds.
if (document.querySelector(".compare")) {
  document.body.addEventListener("changed", () => document.querySelector("[data-stale]")?.removeAttribute("hidden"));
}
