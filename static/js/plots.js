// Reads a step of a plot, under the pointer or by the arrow keys.
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY_AND_CLOCK = new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

const canvasOf = ({ target }) => target.closest?.(".plot .canvas");
const readoutsOf = (canvas) => JSON.parse(canvas.dataset.readouts);
const readoutOf = (canvas) => canvas.closest(".plot").querySelector(".readout");

function point(canvas, wanted) {
  const readouts = readoutsOf(canvas);
  const index = Math.max(0, Math.min(readouts.length - 1, wanted));
  const step = Number(canvas.dataset.step);
  const format = step < 3600 ? CLOCK : step < 86400 ? DAY_AND_CLOCK : DAY;
  const cursor = canvas.querySelector(".cursor");
  cursor.setAttribute("x", index);
  cursor.setAttribute("width", 1);
  readoutOf(canvas).textContent = `${format.format((Number(canvas.dataset.start) + index * step) * 1000)} · ${readouts[index]}`;
}

function leave(event) {
  const canvas = canvasOf(event);
  if (!canvas || canvas.contains(event.relatedTarget)) return;
  canvas.querySelector(".cursor").setAttribute("width", 0);
  readoutOf(canvas).textContent = "";
}

function follow(event) {
  const canvas = canvasOf(event);
  if (!canvas) return;
  const { left, width } = canvas.getBoundingClientRect();
  point(canvas, Math.floor(((event.clientX - left) / width) * readoutsOf(canvas).length));
}

document.addEventListener("pointermove", follow);
document.addEventListener("click", follow);
document.addEventListener("pointerout", leave);
document.addEventListener("focusout", leave);
document.addEventListener("keydown", (event) => {
  const canvas = canvasOf(event);
  if (!canvas) return;
  const cursor = canvas.querySelector(".cursor");
  const now = cursor.width.baseVal.value ? cursor.x.baseVal.value : readoutsOf(canvas).length;
  const wanted = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: Infinity }[event.key];
  if (wanted === undefined || event.altKey) return;
  event.preventDefault();
  point(canvas, wanted);
});
