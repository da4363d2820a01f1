// The list of sessions: filters that live in the address, and a selection that outlasts refreshes.
import { announce } from "./requests.js";

const TYPING_MS = 200;
const filters = document.getElementById("filters");
const list = document.getElementById("sessions");
const selected = new Set();
let typing;

function applyFilters() {
  const address = new URL(location);
  address.searchParams.delete("cursor");
  for (const [name, value] of new FormData(filters)) {
    if (value.trim()) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
  list.setAttribute("aria-busy", "true");
  // A region in which text is selected is not refreshed.
  if (list.contains(getSelection().anchorNode)) getSelection().removeAllRanges();
  announce("filtered");
}

filters.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilters, TYPING_MS);
});
filters.addEventListener("submit", (event) => event.preventDefault());

list.addEventListener("htmx:configRequest", ({ target, detail }) => {
  if (target === list) detail.path = location.pathname + location.search;
});
list.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  if (target === list && detail.pathInfo.finalRequestPath === location.pathname + location.search) {
    list.removeAttribute("aria-busy");
  }
});

const boxes = () => [...list.querySelectorAll("[name=session]")];

/** What is no longer shown is no longer selected: nobody should delete what they can't see. */
function showSelection() {
  const shown = boxes();
  const chosen = shown.filter((box) => (box.checked = selected.has(box.value)));
  selected.clear();
  for (const box of chosen) selected.add(box.value);
  const all = document.getElementById("select-all");
  if (all) {
    all.checked = chosen.length === shown.length;
    all.indeterminate = chosen.length > 0 && !all.checked;
  }
  document.getElementById("selection").hidden = chosen.length === 0;
  const count = document.getElementById("selected");
  if (parseInt(count.textContent) !== chosen.length) count.textContent = `${chosen.length} selected`;
}

list.addEventListener("change", ({ target }) => {
  for (const box of target.id === "select-all" ? boxes() : [target]) {
    selected[target.checked ? "add" : "delete"](box.value);
  }
  showSelection();
});
list.addEventListener("htmx:afterSwap", showSelection);
addEventListener("pageshow", showSelection); // A browser may tick boxes again by itself.

document.getElementById("select-none").addEventListener("click", () => {
  selected.clear();
  showSelection();
  document.getElementById("select-all").focus();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input:not([type=checkbox]), select, dialog")) return;
  event.preventDefault();
  filters.elements.q.focus();
});
