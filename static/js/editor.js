// The dialog that edits a text file. What was typed is never dropped without a question.
import { announce, csrfHeader, explain, report, UNREACHABLE } from "./requests.js";
import { toast } from "./toasts.js";

const dialog = document.getElementById("dialog");
const editor = () => dialog.querySelector("form[data-editor]");

function unsaved() {
  const field = editor()?.elements.text;
  return field && field.value !== field.defaultValue;
}

function askBeforeClosing(event) {
  if (!unsaved() || confirm("Close without saving your changes?")) return;
  event.preventDefault();
  event.stopPropagation();
}

async function save(form) {
  const { text, version } = form.elements;
  form.querySelector(".form-error").replaceChildren();
  form.classList.add("htmx-request");
  text.readOnly = true;
  try {
    const body = JSON.stringify({ text: text.value, version: version.value });
    const reply = await fetch(form.dataset.editor, { method: "PUT", headers: csrfHeader(), body });
    if (!reply.ok) {
      report(form, explain({ status: reply.status, responseText: await reply.text() }));
      return;
    }
    if (form.isConnected) dialog.close();
    toast("Saved.");
    announce("changed");
  } catch {
    report(form, `${UNREACHABLE} Your text is still here.`);
  } finally {
    form.classList.remove("htmx-request");
    text.readOnly = false;
  }
}

dialog.addEventListener("submit", (event) => {
  if (event.target !== editor()) return;
  event.preventDefault();
  if (!event.target.matches(".htmx-request")) save(event.target);
});

dialog.addEventListener("keydown", (event) => {
  // Not on the dialog's `cancel` event, which a browser lets a page refuse only once.
  if (event.key === "Escape") askBeforeClosing(event);
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || !editor()) return;
  event.preventDefault();
  editor().requestSubmit();
});

addEventListener("click", (event) => event.target.closest("[data-close-dialog]") && askBeforeClosing(event), true);
addEventListener("beforeunload", (event) => unsaved() && event.preventDefault());
