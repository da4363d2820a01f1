// The audit log's filters: times are typed in the reader's zone, and kept in the address as instants.
const form = document.getElementById("audit-filters");

for (const input of form?.querySelectorAll("[data-instant]") ?? []) {
  const date = new Date(input.dataset.instant);
  if (!isNaN(date)) input.value = new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

form?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) {
    if (!value.trim()) formData.delete(name);
    else if ("instant" in form.elements[name].dataset) formData.set(name, new Date(value).toISOString());
  }
});
