// Turns times (in milliseconds) into pixels and back. An idle stretch takes a fixed width, however long it was.
const FOLD_PX = 44;
// However many folds there are, they leave most of the width to what happened.
const FOLDS_SHARE = 0.35;

/** The stretches of at least `shortest` within `from` to `to` that none of the `[start, end]` in `busy` touches. */
export function gapsBetween(busy, from, to, shortest) {
  const gaps = [];
  let reached = from;
  for (const [start, end] of [...busy, [to, to]].sort((a, b) => a[0] - b[0])) {
    if (Math.min(start, to) - reached >= shortest) gaps.push([reached, Math.min(start, to)]);
    reached = Math.max(reached, end);
  }
  return gaps;
}

/** The same stretches in order, with those that overlap joined. */
export function merged(stretches) {
  const joined = [];
  for (const [start, end] of [...stretches].sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined;
}

/** Milliseconds a pixel outside the folds, so that the view fills the width exactly. */
function rateFor(from, to, width, gaps, foldWidth) {
  const parts = gaps.map(([start, end]) => ({ whole: end - start, seen: Math.min(end, to) - Math.max(start, from) }));
  let busy = to - from;
  let room = width;
  // Folding one gap magnifies the rest, so the next longest may then be worth folding too.
  for (const { whole, seen } of parts.sort((a, b) => b.whole - a.whole)) {
    if (whole / (busy / room) <= foldWidth) break;
    if (busy - seen < 1) return null;
    busy -= seen;
    room -= (foldWidth * seen) / whole;
  }
  return busy / room;
}

/** The last index whose value is at most `value`, or 0. */
function floorIndex(values, value) {
  let [low, high] = [0, values.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (values[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

export class Scale {
  /** Each `[start, end]` that is folded, in view or not. */
  folds = [];
  #times;
  #pixels;
  #origin = 0;

  /** `gaps` are in order and don't overlap. */
  constructor(from, to, width, gaps) {
    Object.assign(this, { from, to, width });
    const inView = gaps.filter(([start, end]) => end > from && start < to);
    const foldWidth = Math.min(FOLD_PX, (width * FOLDS_SHARE) / inView.length);
    const rate = rateFor(from, to, width, inView, foldWidth);
    // A view of nothing but one idle stretch has nothing to make room for.
    this.rate = rate ?? (to - from) / width;
    if (rate) this.folds = gaps.filter(([start, end]) => (end - start) / rate > foldWidth);
    this.#times = this.folds.length ? this.folds.flat() : [from];
    this.#pixels = [0];
    for (let index = 1; index < this.#times.length; index += 1) {
      const step = index % 2 ? foldWidth : (this.#times[index] - this.#times[index - 1]) / this.rate;
      this.#pixels.push(this.#pixels[index - 1] + step);
    }
    this.#origin = this.x(from);
  }

  x(time) {
    return interpolate(this.#times, this.#pixels, time, 1 / this.rate) - this.#origin;
  }

  time(x) {
    return interpolate(this.#pixels, this.#times, x + this.#origin, this.rate);
  }

  /** The stretches of the view that aren't folded. */
  unfolded() {
    return gapsBetween(this.folds, this.from, this.to, 1);
  }
}

function interpolate(inputs, outputs, input, slopeBeyond) {
  const index = floorIndex(inputs, input);
  const beyond = input < inputs[0] || index === inputs.length - 1;
  const slope = beyond ? slopeBeyond : (outputs[index + 1] - outputs[index]) / (inputs[index + 1] - inputs[index]);
  return outputs[index] + (input - inputs[index]) * slope;
}
