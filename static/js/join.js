// The invitation's token is in the fragment, which the browser never sends by itself.
const form = document.getElementById("link");

// Pasting a new link over an old one changes only the fragment.
addEventListener("hashchange", () => location.reload());

form.elements.token.value = location.hash.slice(1);
history.replaceState(null, "", location.pathname);
if (form.elements.token.value) form.submit();
else document.getElementById("incomplete").hidden = false;
