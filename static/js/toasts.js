import { recall, remember } from "./memory.js";

const SHOWN_MS = 5000;
const area = document.getElementById("toasts");

export function withdraw(message) {
  for (const shown of [...area.children]) {
    if (shown.querySelector("p").textContent === message) shown.remove();
  }
}

/** Show a short message. Errors stay until they are dismissed; the same one is shown once. */
export function toast(message, tone = "good") {
  withdraw(message);
  const element = document.getElementById(`toast-${tone}`).content.firstElementChild.cloneNode(true);
  element.querySelector("p").textContent = message;
  element.querySelector("button").addEventListener("click", () => element.remove());
  area.append(element);
  if (tone === "good") setTimeout(() => element.remove(), SHOWN_MS);
}

document.addEventListener("toast", ({ detail }) => toast(detail.value));
document.addEventListener("next-toast", ({ detail }) => remember("toast", detail.value, "sessionStorage"));

const carried = recall("toast", "", "sessionStorage");
remember("toast", "", "sessionStorage");
if (carried) toast(carried);
