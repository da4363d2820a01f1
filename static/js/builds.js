// Uploads an image's archive, as the body of a REST call.
import { csrfHeader, explain, report, UNREACHABLE } from "./requests.js";

document.addEventListener("submit", (event) => {
  const form = event.target.closest("[data-image-upload]");
  if (!form) return;
  event.preventDefault();
  const progress = form.querySelector("progress");
  if (!progress.hidden) return;
  const fail = (message) => {
    report(form, message);
    progress.hidden = true;
  };
  const xhr = new XMLHttpRequest();
  xhr.open("POST", `${form.action}?${new URLSearchParams({ name: form.elements.name.value })}`);
  for (const [name, value] of Object.entries(csrfHeader())) xhr.setRequestHeader(name, value);
  xhr.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / (total || 1));
  xhr.onload = () => (xhr.status === 201 ? location.assign(`/app/templates/${JSON.parse(xhr.responseText).id}`) : fail(explain(xhr)));
  xhr.onerror = () => fail(UNREACHABLE);
  form.closest("dialog").addEventListener("close", () => xhr.abort(), { once: true });
  progress.hidden = false;
  xhr.send(form.elements.archive.files[0]);
});
