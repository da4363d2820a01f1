// Plays one terminal's recording onto a screen. Times are in milliseconds.
import { fetchJson } from "../fetching.js";

const LONGEST_WAIT_MS = 800;
const BEAT_MS = 40;

export const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Playback {
  at = 0;
  playing = false;
  speed = 1;
  skipIdle = true;
  #terminal;
  #address;
  #onChange;
  // Whatever is under way stops once this has moved on.
  #turn = 0;

  constructor(terminal, address, onChange) {
    this.#terminal = terminal;
    this.#address = address;
    this.#onChange = onChange;
  }

  /** Output is painted later than it is written, so whatever changes the screen queues up behind it. */
  show({ cols, rows, screen }) {
    // CAN ends an escape sequence that earlier output left open.
    this.#terminal.write("\x18", () => {
      this.#terminal.reset();
      if (cols && rows) this.#terminal.resize(cols, rows);
    });
    this.#terminal.write(bytesOf(screen ?? ""));
  }

  pause() {
    this.#turn += 1;
    this.playing = false;
    this.#onChange();
  }

  /** Shows the screen as it was at `at`, and with `play` goes on from there. */
  async seek(name, at, play = false) {
    const turn = (this.#turn += 1);
    Object.assign(this, { at, playing: play });
    this.#onChange();
    const from = at / 1000;
    const screen = await fetchJson(`${this.#address}/screen`, { terminal: name, at: from });
    if (turn !== this.#turn) return;
    this.show(screen);
    if (play) await this.#play(turn, `${this.#address}/events?${new URLSearchParams({ terminal: name, from })}`);
  }

  async #play(turn, firstPage) {
    for (let address = firstPage; address; ) {
      const page = await fetchJson(address);
      for (const event of page.results) {
        await this.#reach(turn, event.at * 1000);
        if (turn !== this.#turn) return;
        this.#apply(event);
      }
      // The link names the server's public address, which this page may not have been opened by.
      address = page.next && `${this.#address}/events${new URL(page.next, location).search}`;
    }
    if (turn === this.#turn) this.pause();
  }

  /** The clock runs on in beats, and all that falls within one beat is painted together. */
  async #reach(turn, time) {
    while (turn === this.#turn && this.at < time) {
      if (this.skipIdle) this.at = Math.max(this.at, time - LONGEST_WAIT_MS);
      const began = performance.now();
      await sleep(BEAT_MS);
      if (turn !== this.#turn) return;
      this.at += (performance.now() - began) * this.speed;
      this.#onChange();
    }
  }

  #apply({ kind, cols, rows, data }) {
    if (kind === "screen") this.show({ cols, rows, screen: data });
    else if (kind === "size") this.#terminal.write("", () => this.#terminal.resize(cols, rows));
    else if (kind === "output") this.#terminal.write(bytesOf(data));
  }
}
