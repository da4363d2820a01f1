// Shows one view at a time beside the terminal, and keeps its address in the address bar.
import { announce } from "./requests.js";

const panel = document.getElementById("panel");
const tabs = document.querySelectorAll(".side-tabs a");
const here = () => location.pathname + location.search;
// Which diffs the user opened or closed, so that a refresh leaves them so.
const toggled = new Map();
let failed = false;

function load({ inPlace = false } = {}) {
  toggled.clear();
  failed = false;
  const focused = panel.contains(document.activeElement);
  htmx.ajax("GET", here(), { source: panel, target: panel }).then(
    () => {
      if (!inPlace) panel.scrollTop = 0;
      if (focused && !panel.contains(document.activeElement)) panel.focus();
    },
    () => (failed = true),
  );
}

export function openPanel(address, options) {
  if (address !== here()) history.pushState(null, "", address + location.hash);
  load(options);
}

function send(event) {
  const form = event.target.closest("form[data-panel]");
  // Leaving a text field changes it too, and the click that left it must still find its link.
  if (!form || (event.type === "change" && event.target.type === "search")) return;
  event.preventDefault();
  const address = `${form.getAttribute("action")}?${new URLSearchParams(new FormData(form))}`;
  openPanel(address, { inPlace: form.hasAttribute("data-in-place") });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-panel]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  openPanel(link.pathname + link.search);
});

panel.addEventListener("change", send);
panel.addEventListener("submit", send);
panel.addEventListener("input", (event) => event.target.type === "search" && !event.target.value && event.target.form.requestSubmit());

panel.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) toggled.set(details.dataset.key, !details.open);
});

// A refresh must not take away a search that is half typed.
panel.addEventListener("htmx:beforeOnLoad", (event) => {
  const field = panel.querySelector("input[type=search]:focus");
  if (event.target.hasAttribute("data-live") && field && field.value !== field.defaultValue) event.preventDefault();
});

panel.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target !== panel) return;
  for (const tab of tabs) {
    tab.ariaCurrent = tab.dataset.tab === panel.firstElementChild.dataset.tab ? "page" : null;
  }
  for (const details of panel.querySelectorAll("details")) {
    details.open = toggled.get(details.dataset.key) ?? details.open;
  }
  announce("panel-shown");
});

addEventListener("popstate", () => load());
document.body.addEventListener("reconnected", () => failed && load());
load();
