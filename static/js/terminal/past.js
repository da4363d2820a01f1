// A terminal as it was at the chosen moment, with a player. It covers the live one, which stays connected.
import { fetchJson } from "../fetching.js";
import { clock } from "../timeline/clock.js";
import { Scale } from "../timeline/scale.js";
import { oneLine } from "../timeline/words.js";
import { Playback } from "./playback.js";
import { openScreen } from "./screen.js";

const SEEK_STEPS = 1000;
const SEEK_SETTLES_MS = 80;
const SMALLEST_FONT_PX = 9;
// A command's last output and the prompt come just after it ends.
const AFTER_COMMAND_MS = 100;

export class PastTerminal {
  #root;
  #live;
  #timeline;
  #playback;
  #fitFont = () => {};
  #moment = null;
  #screens = new Map();
  #recordings = new Map();
  #seekScale = null;
  #seeking;

  /** `timeline` has the `quiet` stretches, and is told what is `playing`. */
  constructor(root, live, timeline) {
    this.#root = root;
    this.#live = live;
    this.#timeline = timeline;
    this.#part("live").addEventListener("click", () => {
      this.close();
      live.querySelector(".terminal-screen:not([hidden]) textarea")?.focus();
    });
    this.#part("name").addEventListener("change", () => this.#showTerminal());
    this.#part("play").addEventListener("click", () => this.#toggle());
    this.#part("speed").addEventListener("change", ({ target }) => (this.#playback.speed = Number(target.value)));
    this.#part("skip").addEventListener("change", ({ target }) => (this.#playback.skipIdle = target.checked));
    this.#part("seek").addEventListener("input", ({ target }) => {
      const at = this.#seekScale.time(Number(target.value));
      clearTimeout(this.#seeking);
      this.#seeking = setTimeout(() => {
        this.#seeking = null;
        this.#seek(at, this.#playback.playing);
      }, SEEK_SETTLES_MS);
    });
    new ResizeObserver(() => this.#fitFont()).observe(root);
  }

  /** For a snapshot, or a command that has ended. With no terminal to show, the live one stays. */
  async open(mark) {
    if (!mark || mark.running) return this.close();
    const moment = (this.#moment = { ...mark, shown: mark.kind === "command" ? mark.end + AFTER_COMMAND_MS : mark.time });
    const list = (address) => fetchJson(address).then((reply) => reply.results);
    const replies = await Promise.allSettled([
      mark.kind === "snapshot" ? list(`/api/v1/snapshots/${mark.id}/terminals`) : [],
      list(this.#root.dataset.recordings),
    ]);
    if (moment !== this.#moment) return;
    const [screens, recordings] = replies.map((reply) => reply.value ?? []);
    this.#screens = new Map(screens.map((screen) => [screen.name, screen]));
    this.#recordings = new Map(recordings.map((each) => [each.terminal, [each.started_at, each.ended_at].map(Date.parse)]));
    const recorded = [...this.#recordings].filter(([, [start]]) => start <= moment.shown).map(([name]) => name);
    const names = [...new Set([...this.#screens.keys(), ...recorded])];
    const problem = replies.find((reply) => reply.reason)?.reason.message;
    if (!problem && (mark.terminal ? !names.includes(mark.terminal) : !names.length)) return this.close();

    const select = this.#part("name");
    const wanted = [mark.terminal, select.value, names[0]].find((name) => names.includes(name));
    select.replaceChildren(...names.map((name) => new Option(oneLine(name), name, false, name === wanted)));
    select.hidden = names.length < 2;
    this.#cover(true);
    this.#playback ??= this.#newPlayback();
    this.#showTerminal();
    if (problem) this.#complain(problem);
  }

  close() {
    this.#moment = null;
    this.#playback?.pause();
    this.#cover(false);
    this.#timeline.playing(null);
  }

  #part(name) {
    return this.#root.querySelector(`[data-part=${name}]`);
  }

  get #name() {
    return this.#part("name").value;
  }

  #cover(covered) {
    this.#root.hidden = !covered;
    this.#live.inert = covered;
  }

  #complain(message) {
    this.#part("problem").textContent = message;
    this.#part("problem").hidden = !message;
  }

  #newPlayback() {
    const element = this.#part("screen");
    const { terminal } = openScreen(element, "", () => {});
    Object.assign(terminal.options, { disableStdin: true, cursorInactiveStyle: "none" });
    terminal.attachCustomKeyEventHandler(() => false);
    terminal.textarea.setAttribute("aria-label", "The terminal as it was. It can't be typed in.");
    // The recording decides the columns and rows, so the letters shrink to fit.
    const largest = terminal.options.fontSize;
    this.#fitFont = () => {
      const drawn = element.querySelector(".xterm-screen");
      if (!drawn.offsetWidth) return;
      const by = Math.min(element.offsetWidth / drawn.offsetWidth, element.offsetHeight / drawn.offsetHeight);
      terminal.options.fontSize = Math.max(SMALLEST_FONT_PX, Math.min(largest, Math.floor(terminal.options.fontSize * by * 2) / 2));
      // Rows are whole pixels high, so they shrink less than the letters do.
      while (drawn.offsetHeight > element.offsetHeight && terminal.options.fontSize > SMALLEST_FONT_PX) terminal.options.fontSize -= 0.5;
    };
    terminal.onResize(() => requestAnimationFrame(this.#fitFont));
    return new Playback(terminal, this.#root.dataset.recordings, () => this.#showProgress());
  }

  #showTerminal() {
    const [span, screen] = [this.#recordings.get(this.#name), this.#screens.get(this.#name)];
    this.#seekScale = span ? new Scale(span[0], Math.max(span[1], span[0] + 1), SEEK_STEPS, this.#timeline.quiet) : null;
    this.#part("controls").hidden = !span;
    this.#part("unrecorded").hidden = Boolean(span);
    this.#part("download").search = new URLSearchParams({ terminal: this.#name });
    if (span && !screen) return this.#seek(this.#moment.shown, false);
    this.#complain("");
    this.#playback.at = this.#moment.shown;
    this.#playback.pause();
    this.#playback.show(screen ?? {});
  }

  #seek(at, play) {
    this.#complain("");
    this.#playback.seek(this.#name, at, play).catch((error) => {
      this.#playback.pause();
      this.#complain(error.message);
    });
  }

  /** A command plays from its start, and a recording that has ended from its own. */
  #toggle() {
    const { at, playing } = this.#playback;
    if (playing) return this.#playback.pause();
    const from = at === this.#moment.shown ? this.#moment.time : at;
    this.#seek(from < this.#seekScale.to ? from : this.#seekScale.from - 1, true);
  }

  #showProgress() {
    if (!this.#moment) return;
    const { at, playing } = this.#playback;
    const [play, seek] = [this.#part("play"), this.#part("seek")];
    this.#part("time").textContent = seek.ariaValueText = clock(at);
    play.title = playing ? "Pause the recording" : "Play the recording";
    play.querySelector("use").setAttribute("href", playing ? "#icon-pause" : "#icon-play");
    if (this.#seekScale && !this.#seeking) seek.value = this.#seekScale.x(at);
    this.#timeline.playing(at === this.#moment.shown ? null : at);
  }
}
