// The drawing and its range: zooms, pans, and keeps the range in the address.
import { readFragment, writeFragment } from "../fragment.js";
import { SECOND } from "./clock.js";
import { AXIS, HEIGHT, drawChoice, drawLanes } from "./lanes.js";
import { Scale } from "./scale.js";
import { Sheet } from "./sheet.js";
import { Source } from "./source.js";

// Room at both ends, so that the first and last marks show whole.
export const EDGE_PX = 16;
const NARROWEST_MS = SECOND;
const FETCHED_BEYOND = 0.15;
// Browsers refuse a page that rewrites its address many times a second.
const ADDRESS_SETTLES_MS = 200;

function linkedRange() {
  const [from, to] = (readFragment("range") ?? "").split("-").map((end) => (end === "now" ? Infinity : Number(end)));
  const valid = (time) => time > 0 && !Number.isNaN(new Date(time).getTime());
  return valid(from) && to > from && (to === Infinity || valid(to)) ? { from, to } : null;
}

export class Plot {
  /** These are null until the first reply. */
  story = null;
  scale = null;
  sheet = null;
  /** Null shows everything. A `to` of Infinity follows the present. */
  range = linkedRange();
  source;
  #svg;
  #onDraw;
  #overlay = { first: null, second: null, playing: null };
  #frame;
  #addressing;

  constructor(svg, address, onDraw) {
    this.#svg = svg;
    this.#onDraw = onDraw;
    this.source = new Source(address, () => this.#update());
    this.source.lookAt(this.range);
    new ResizeObserver(() => this.#update()).observe(svg);
    addEventListener("popstate", () => this.#look(linkedRange()));
  }

  /** The chosen marks `first` and `second`, and the time that the player is `playing`. */
  overlay(changes) {
    Object.assign(this.#overlay, changes);
    if (!this.scale) return;
    const sheet = new Sheet(this.scale);
    const { first, second, playing } = this.#overlay;
    drawChoice(sheet, { first: first && this.story.placed(first), second: second && this.story.placed(second) });
    if (playing) sheet.add("path", { class: "playhead playing", d: `M${sheet.x(playing)} ${AXIS.bottom}V${HEIGHT}` });
    this.#svg.querySelector("[data-overlay]").replaceChildren(sheet.root);
  }

  show(from, to) {
    if (!this.story) return;
    const { start, now } = this.story;
    const short = Math.max(0, NARROWEST_MS - (to - from)) / 2;
    const ends = to + short >= now;
    const range = { from: Math.max(start, Math.min(from - short, now - NARROWEST_MS)), to: ends ? Infinity : to + short };
    this.#look(range.from <= start && ends ? null : range);
    clearTimeout(this.#addressing);
    this.#addressing = setTimeout(() => {
      const { from, to } = this.range ?? {};
      writeFragment("range", this.range && `${Math.round(from)}-${to < Infinity ? Math.round(to) : "now"}`);
    }, ADDRESS_SETTLES_MS);
  }

  /** A factor below 1 zooms in. What is at `x` stays there. */
  zoom(factor, x) {
    const { scale } = this;
    if (!scale) return;
    const by = Math.max(factor, NARROWEST_MS / (scale.to - scale.from));
    this.show(scale.time(x - x * by), scale.time(x + (scale.width - x) * by));
  }

  pan(pixels) {
    const { scale, story } = this;
    if (!scale) return;
    const by = Math.max(scale.x(story.start), Math.min(pixels, scale.x(story.now) - scale.width + 0.01));
    this.show(scale.time(by), scale.time(scale.width + by));
  }

  /** Pans, if `time` is out of view. */
  reveal(time) {
    if (!this.scale || !this.range) return;
    const x = this.scale.x(time);
    if (x < 0 || x > this.scale.width) this.pan(x - this.scale.width / 2);
  }

  #look(range) {
    this.range = range;
    this.#update();
    const { scale } = this;
    const beyond = scale && scale.width * FETCHED_BEYOND;
    if (!range || !scale) return this.source.lookAt(range);
    const from = Math.min(range.from, Math.max(scale.time(-beyond), this.story.start));
    this.source.lookAt({ from, to: Math.max(range.to, scale.time(scale.width + beyond)) });
  }

  /** The scale is right at once, since gestures build on it. The drawing waits for the next frame. */
  #update() {
    const width = this.#svg.clientWidth - 2 * EDGE_PX;
    this.story = this.source.story(this.range);
    if (this.story && width > 0) {
      const from = this.range?.from ?? this.story.start;
      const to = Math.max(Math.min(this.range?.to ?? Infinity, this.story.now), from + NARROWEST_MS);
      this.scale = new Scale(from, to, width, this.story.quiet);
    }
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    if (this.scale) {
      this.sheet = new Sheet(this.scale);
      drawLanes(this.sheet, this.story);
      this.#svg.querySelector("[data-lanes]").replaceChildren(this.sheet.root);
      this.overlay({});
    }
    this.#onDraw();
  }
}
