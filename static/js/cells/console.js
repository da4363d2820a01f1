// Runs cells and shows them. They, and what is half typed, outlast a visit to another panel.
import { announce, csrfHeader, UNREACHABLE } from "../requests.js";
import { toast } from "../toasts.js";
import { block, element, render, withoutColours } from "./results.js";

const MOST_CELLS = 50;
const MOST_OUTPUT = 200_000;
const panel = document.getElementById("panel");
const cells = Object.assign(element("div", ""), { role: "log", ariaLabel: "Cells" });
const draft = { code: "", language: "python" };
let places;

async function post(route, body) {
  const request = { method: "POST", headers: csrfHeader(), body: JSON.stringify(body) };
  const reply = await fetch(places.api + route, request).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (reply.ok) return reply;
  const refusal = await reply.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `The server couldn't do that (error ${reply.status}).`);
}

async function* events(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

function summary({ error, restarted, truncated, changes, more_changes: more }) {
  const parts = [];
  if (error) {
    const headline = error.message ? `${error.name}: ${error.message}` : error.name;
    parts.push(block("failure", error.traceback.includes(headline) ? error.traceback : `${error.traceback}\n${headline}`.trim()));
  }
  if (restarted) parts.push(element("p", "muted small", "The last interpreter had ended, so this ran in a new one."));
  if (truncated) parts.push(element("p", "muted small", "Some of its output was left out."));
  for (const { change, path } of changes?.slice(0, 10) ?? []) {
    parts.push(element("p", "small wrap", element("span", `badge ${change}`, change), " ", element("bdi", "", path)));
  }
  if (more || changes?.length > 10) parts.push(element("p", "muted small", "The Changes tab has the other files."));
  return parts;
}

async function run({ code, language }) {
  const spinner = Object.assign(element("span", "spinner muted"), { role: "status", ariaLabel: "Running" });
  const cell = element("section", "cell", block("source", code), spinner);
  const show = (...parts) => {
    const following = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 80;
    spinner.before(...parts);
    if (following && cell.isConnected) panel.scrollTop = panel.scrollHeight;
  };
  cells.append(cell);
  if (cells.children.length > MOST_CELLS) cells.firstElementChild.remove();
  panel.scrollTop = panel.scrollHeight;
  let room = MOST_OUTPUT;
  try {
    for await (const event of events(await post("/code", { code, language, stream: true }))) {
      if (event.type === "error") throw new Error(event.message);
      if (event.type === "finished") return show(...summary({ ...event, truncated: event.truncated || room < 0 }));
      if (event.type === "result") show(...render(event.data, places.frame));
      if (!["stdout", "stderr"].includes(event.type) || room < 0) continue;
      const text = event.data.slice(0, room);
      const last = spinner.previousElementSibling;
      room -= event.data.length;
      if (last.className === event.type) last.append(withoutColours(text));
      else show(block(event.type, text));
    }
    throw new Error("The connection was lost. The cell may still be running.");
  } catch (error) {
    show(block("failure", error.message));
  } finally {
    spinner.remove();
    announce("changed");
  }
}

function connect(form) {
  const { code, language } = form.elements;
  code.value = draft.code;
  language.value = draft.language;
  form.addEventListener("input", () => Object.assign(draft, { code: code.value, language: language.value }));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (code.value.trim()) run({ code: code.value, language: language.value });
    code.value = draft.code = "";
  });
  code.addEventListener("keydown", (event) => {
    if (event.key === "ArrowUp" && !code.value) code.value = cells.lastElementChild?.firstElementChild.textContent ?? "";
    if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.querySelector("[type=submit]").click();
  });
  form.addEventListener("click", ({ target }) => {
    const order = target.closest("[data-context]")?.dataset.context;
    if (!order) return;
    post(`/contexts/${language.value}/${order}`, {}).then(
      () => order === "restart" && toast("Restarted. Its variables are gone."),
      (error) => toast(error.message, "bad"),
    );
  });
}

document.body.addEventListener("panel-shown", () => {
  const form = panel.querySelector(".cell-form");
  if (!form) return;
  places = { ...form.parentElement.dataset };
  form.before(cells);
  connect(form);
});

// A picture has no height until it has loaded.
cells.addEventListener("load", ({ target }) => cells.lastElementChild.contains(target) && (panel.scrollTop = panel.scrollHeight), true);
