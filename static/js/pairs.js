// Rows of name and value fields that can be added and removed.
document.addEventListener("click", ({ target }) => {
  const pairs = target.closest("[data-pairs]");
  if (target.closest("[data-add-pair]")) {
    const blank = pairs.querySelector("template");
    blank.before(blank.content.cloneNode(true));
    blank.previousElementSibling.querySelector("input").focus();
  } else if (target.closest("[data-remove-pair]")) {
    target.closest(".pair").remove();
    pairs.querySelector("[data-add-pair]").focus();
  }
});
