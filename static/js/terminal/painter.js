const PIECE_BYTES = 4096;
const SKIMMING_MS = 3000;
const LINES_KEPT = 100;
const NEWLINE = 0x0a;
const ESCAPE = 0x1b;

/** Whole plain lines are left out of the middle. Escape sequences never are, since they change state. */
function skim(bytes) {
  const from = bytes.indexOf(NEWLINE);
  const escape = bytes.indexOf(ESCAPE);
  let to = escape < 0 ? bytes.length : escape;
  for (let lines = 0; lines <= LINES_KEPT && to > from; lines++) to = bytes.lastIndexOf(NEWLINE, to - 1);
  if (from < 0 || to <= from) return bytes;
  const kept = new Uint8Array(bytes.length - (to - from));
  kept.set(bytes.subarray(0, from));
  kept.set(bytes.subarray(to), from);
  return kept;
}

/** Feeds a terminal in order and in small pieces, so that the page stays responsive under a flood. */
export class Painter {
  #terminal;
  #waiting = [];
  #skimUntil = 0;

  constructor(terminal) {
    this.#terminal = terminal;
  }

  paint(bytes, painted) {
    if (this.#waiting.push({ bytes, painted }) === 1) this.#next();
  }

  /** On Ctrl-C a tty drops the output that it still holds. Likewise, hurry through a flood's backlog. */
  interrupt() {
    if (this.#waiting.length > 1) this.#skimUntil = performance.now() + SKIMMING_MS;
  }

  #next() {
    const item = this.#waiting[0];
    const bytes = performance.now() < this.#skimUntil ? skim(item.bytes) : item.bytes;
    item.bytes = bytes.subarray(PIECE_BYTES);
    this.#terminal.write(bytes.subarray(0, PIECE_BYTES), () => {
      if (!item.bytes.length) this.#waiting.shift().painted();
      if (this.#waiting.length) this.#next();
    });
  }
}
