// The link's token is in the fragment, which the browser never sends by itself.
const form = document.getElementById("welcome");
const { token, email, csrfmiddlewaretoken } = form.elements;

function refuse(reason) {
  const spent = document.getElementById("spent");
  spent.querySelector("p").textContent = reason;
  spent.hidden = false;
  form.hidden = true;
}

// Pasting a new link over an old one changes only the fragment.
addEventListener("hashchange", () => location.reload());

token.value = location.hash.slice(1) || token.value;
if (token.value) {
  const body = new URLSearchParams({ token: token.value, csrfmiddlewaretoken: csrfmiddlewaretoken.value });
  const reply = await (await fetch(form.dataset.check, { method: "POST", body })).json();
  if (reply.error) refuse(reply.error.message);
  else Object.assign(email, { value: email.value || reply.email, readOnly: reply.fixed });
} else {
  refuse("This link is incomplete. Open the whole link, with the part after the #.");
}
