// Remembers, in this browser, which notices were dismissed.
import { recall, remember } from "./memory.js";

const KEPT = 200;
const status = document.getElementById("status");
let dismissed = recall("dismissed", []);

function hideDismissed() {
  for (const notice of status.querySelectorAll("[data-notice]")) {
    notice.hidden = dismissed.includes(notice.dataset.notice);
  }
}

status.addEventListener("click", ({ target }) => {
  if (!target.closest("[data-dismiss]")) return;
  dismissed = [target.closest("[data-notice]").dataset.notice, ...recall("dismissed", dismissed)].slice(0, KEPT);
  remember("dismissed", dismissed);
  hideDismissed();
});
status.addEventListener("htmx:afterSwap", hideDismissed);
hideDismissed();
