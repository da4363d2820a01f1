// Behaviour that every signed-in page shares.
import "./notices.js";
import "./pairs.js";
import "./requests.js";
import { localiseTimes } from "./times.js";
import { toast } from "./toasts.js";

const dialog = document.getElementById("dialog");
let opener;

localiseTimes(document);

document.addEventListener("htmx:afterSwap", ({ target }) => {
  localiseTimes(target);
  if (target !== dialog) return;
  if (!dialog.open) {
    opener = document.activeElement;
    dialog.showModal();
  }
  dialog.querySelector("input[autofocus]")?.select();
});

// An action that is done has nothing more to show.
dialog.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.xhr.status === 204 && dialog.contains(detail.requestConfig.elt)) dialog.close();
});

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  dialog.replaceChildren(); // A new API key must not linger in the page.
  // The button that opened it may have been replaced meanwhile by one just like it.
  if (!opener.isConnected) document.getElementById(opener.id)?.focus();
});

async function copy(button) {
  const source = button.closest(".snippet").querySelector("code");
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.querySelector("use").setAttribute("href", "#icon-check");
    toast("Copied.");
  } catch {
    // Browsers offer no clipboard over plain HTTP.
    getSelection().selectAllChildren(source);
    toast("Selected. Copy it with your keyboard.");
  }
}

document.addEventListener(
  "click",
  (event) => {
    // Such a button stays focusable, so that keyboard and touch users can learn the reason too.
    const disabled = event.target.closest("[aria-disabled=true]");
    if (disabled) {
      event.preventDefault();
      event.stopPropagation();
      toast(disabled.title, "bad");
    } else if (event.target.closest("[data-close-dialog]")) {
      dialog.close();
    } else if (event.target.closest("[data-copy]")) {
      copy(event.target.closest("[data-copy]"));
    }
  },
  { capture: true },
);
