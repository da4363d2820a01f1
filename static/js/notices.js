// Remembers, in this browser, which notices were dismissed.
import { recall, remember } from "./memory.js";

const KEPT = 200;
let dismissed = recall("dismissed", []);

function hideDismissed() {
  for (const notice of document.querySelectorAll("[data-notice]")) {
    notice.hidden = dismissed.includes(notice.dataset.notice);
  }
}

document.addEventListener("click", ({ target }) => {
  if (!target.closest("[data-notice] [data-dismiss]")) return;
  dismissed = [target.closest("[data-notice]").dataset.notice, ...recall("dismissed", dismissed)].slice(0, KEPT);
  remember("dismissed", dismissed);
  hideDismissed();
});
document.addEventListener("htmx:afterSwap", hideDismissed);
hideDismissed();
