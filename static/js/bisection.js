// After "Rewind to just before", the session's own page shows the result and offers to undo it.
document.body.addEventListener("rewound", () => location.assign(document.querySelector(".recovery-head .back").href));
