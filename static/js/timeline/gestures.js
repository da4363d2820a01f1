// What a mouse, a wheel and fingers mean on the timeline. All positions are pixels within `element`.
const DRAG_PX = 5;
const WHEEL_LINE_PX = 16;
const ZOOM_PER_PX = 0.003;

/** `act` has `hover`, `leave`, `choose`, `sweep`, `swept`, `pan`, `zoom`, and `pans(y)` for where a mouse drags the view. */
export function followGestures(element, act) {
  const pointers = new Map();
  let press = null;

  function place(event) {
    const box = element.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }

  function pinch(before, after, other) {
    const spread = (finger) => Math.max(Math.abs(finger.x - other.x), 4 * DRAG_PX);
    act.pan((before.x - after.x) / 2);
    act.zoom(spread(before) / spread(after), (after.x + other.x) / 2);
  }

  element.addEventListener("pointerdown", (event) => {
    if (event.button > 1) return;
    const at = place(event);
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, at);
    const pans = event.pointerType === "touch" || event.button === 1 || act.pans(at.y);
    press = { ...at, pans, moved: pointers.size > 1 };
  });

  element.addEventListener("pointermove", (event) => {
    const [before, at] = [pointers.get(event.pointerId), place(event)];
    if (!before) return act.hover(at);
    press.moved ||= Math.abs(at.x - press.x) > DRAG_PX;
    if (!press.moved) return;
    pointers.set(event.pointerId, at);
    const other = [...pointers.values()].find((each) => each !== at);
    act.leave();
    if (other) pinch(before, at, other);
    else if (press.pans) act.pan(before.x - at.x);
    else act.sweep(press.x, at.x);
  });

  element.addEventListener("pointerup", (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (!press.moved) act.choose(place(event), event.shiftKey);
    else if (!press.pans) act.swept(press.x, place(event).x);
  });

  element.addEventListener("pointercancel", (event) => {
    pointers.delete(event.pointerId);
    act.sweep(null);
  });

  element.addEventListener("pointerleave", act.leave);

  element.addEventListener(
    "wheel",
    (event) => {
      const unit = event.deltaMode ? WHEEL_LINE_PX : 1;
      const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      // Where the page itself scrolls, the wheel is the page's, unless Ctrl is held. A trackpad's pinch holds it.
      const scrolls = document.documentElement.scrollHeight > innerHeight + 1;
      if (scrolls && !sideways && !event.ctrlKey) return;
      event.preventDefault();
      act.leave();
      if (sideways) act.pan((event.deltaX || event.deltaY) * unit);
      else act.zoom(Math.exp(event.deltaY * unit * ZOOM_PER_PX), place(event).x);
    },
    { passive: false },
  );
}
