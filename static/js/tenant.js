// A page acts on the tenant that it shows, even after another tab has switched to a different one.
export const tenant = document.querySelector("meta[name=tenant]").content;
export const tenantHeader = { "X-Space-Tenant": tenant };

document.addEventListener("htmx:configRequest", ({ detail }) => Object.assign(detail.headers, tenantHeader));

// A plain form can send no header.
document.addEventListener("submit", ({ target: form }) => {
  if (form.getAttribute("method") !== "post") return;
  const address = new URL(form.getAttribute("action") ?? "", location);
  address.searchParams.set("acting_tenant", tenant);
  form.setAttribute("action", address);
});

const tabs = new BroadcastChannel("tenant");
tabs.postMessage(tenant);
tabs.onmessage = ({ data }) => (document.getElementById("switched").hidden = data === tenant);
