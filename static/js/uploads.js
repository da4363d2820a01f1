// Sends chosen or dropped files and folders to the REST API. The browser streams each file from disk.
import { announce, csrfHeader, explain, UNREACHABLE } from "./requests.js";
import { toast } from "./toasts.js";

const MOST_ITEMS = 10_000;
const AT_ONCE = 4;

const panel = document.getElementById("panel");
const picker = document.getElementById("upload-picker");
let pickedFor;

/** An item is a path below the folder, with a `file`, or with none for an empty folder. */
function send(folder, { path, file }, running, onProgress) {
  const xhr = new XMLHttpRequest();
  xhr.open(file ? "PUT" : "POST", (file ? folder.upload : folder.mkdir) + encodeURIComponent(`/${path}`));
  for (const [name, value] of Object.entries(csrfHeader())) xhr.setRequestHeader(name, value);
  xhr.setRequestHeader("Content-Type", "application/octet-stream");
  let sent = 0;
  xhr.upload.onprogress = ({ loaded }) => {
    onProgress(loaded - sent);
    sent = loaded;
  };
  running.add(xhr);
  xhr.send(file);
  return new Promise((resolve, reject) => {
    xhr.onloadend = () => {
      running.delete(xhr);
      if (xhr.status && xhr.status < 400) resolve();
      else reject(new Error(`${path} wasn't uploaded. ${xhr.status ? explain(xhr) : UNREACHABLE}`));
    };
  });
}

/** Stops at the first failure, since the rest would most likely meet the same. */
async function sendAll(folder, items) {
  const label = items.length === 1 ? items[0].path : `${items.length.toLocaleString()} files`;
  const note = document.getElementById("upload-progress").content.firstElementChild.cloneNode(true);
  const progress = note.querySelector("progress");
  const waiting = items.toReversed();
  const running = new Set();
  let done = 0;
  let problem;
  note.querySelector("bdi").textContent = label;
  progress.max = items.reduce((sum, { file }) => sum + (file?.size ?? 0), 1);
  note.querySelector("button").addEventListener("click", () => {
    problem ??= "The upload was cancelled.";
    for (const xhr of running) xhr.abort();
  });
  document.getElementById("toasts").append(note);

  async function work() {
    while (waiting.length && !problem) {
      await send(folder, waiting.pop(), running, (bytes) => (progress.value += bytes)).then(
        () => done++,
        (error) => (problem ??= error.message),
      );
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  note.remove();
  if (problem) toast(items.length > 1 ? `${problem} ${done} of ${label} arrived.` : problem, "bad");
  else toast(`Uploaded ${label}.`);
  announce("changed");
}

async function exists(folder, name) {
  const reply = await fetch(`${folder.check}&name=${encodeURIComponent(name)}`, { headers: csrfHeader() }).catch(() => null);
  if (!reply) throw new Error(UNREACHABLE);
  if (!reply.ok) throw new Error(explain({ status: reply.status, responseText: await reply.text() }));
  return (await reply.json()).exists;
}

async function upload(folder, items) {
  const top = ({ path }) => path.split("/")[0];
  const taken = [];
  for (const name of new Set(items.map(top))) if (await exists(folder, name)) taken.push(name);
  const question =
    taken.length === 1 && items.some(({ path }) => path === taken[0])
      ? `${taken[0]} is already in this folder. Replace it?`
      : `Already in this folder: ${taken.slice(0, 10).join(", ")}${taken.length > 10 ? " and more" : ""}. Replace files of the same name?`;
  const kept = taken.length && !confirm(question) ? items.filter((item) => !taken.includes(top(item))) : items;
  if (kept.length) await sendAll(folder, kept);
}

async function gather(entry, path, items) {
  if (items.length >= MOST_ITEMS) {
    throw new Error(`Drop at most ${MOST_ITEMS.toLocaleString()} files at once, or upload an archive.`);
  }
  if (entry.isFile) return items.push({ path, file: await new Promise(entry.file.bind(entry)) });
  const reader = entry.createReader();
  const count = items.length;
  // A folder is read in batches, until an empty one.
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length; ) {
    for (const child of batch) await gather(child, `${path}/${child.name}`, items);
  }
  if (items.length === count) items.push({ path });
}

async function drop(folder, transfer) {
  // The browser empties the transfer once this function first waits.
  const dropped = [...transfer.items]
    .filter(({ kind }) => kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const items = [];
  for (const { entry, file } of dropped) {
    if (entry?.isDirectory) await gather(entry, entry.name, items);
    else items.push({ path: file.name, file });
  }
  await upload(folder, items);
}

const complain = (error) => toast(`Nothing was uploaded. ${error.message}`, "bad");
const holdsFiles = (event) => event.dataTransfer?.types.includes("Files");

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-upload]");
  if (!button) return;
  pickedFor = { ...button.dataset };
  picker.click();
});

picker.addEventListener("change", () => {
  const items = [...picker.files].map((file) => ({ path: file.name, file }));
  picker.value = "";
  upload(pickedFor, items).catch(complain);
});

// Anywhere on the page, since a file dropped beside its target would make the browser leave for it.
document.addEventListener("dragover", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  panel.classList.toggle("dropping", panel.querySelector("[data-upload]:not([aria-disabled])") !== null);
});

document.addEventListener("dragleave", (event) => event.relatedTarget || panel.classList.remove("dropping"));

document.addEventListener("drop", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  panel.classList.remove("dropping");
  const button = panel.querySelector("[data-upload]");
  if (!button) toast("Open a folder under Files, then drop there.", "bad");
  else if (button.ariaDisabled) toast(button.title, "bad");
  else drop({ ...button.dataset }, event.dataTransfer).catch(complain);
});
