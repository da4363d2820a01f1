// The timeline across the session page: joins the drawing, the choice, the pointer, the keys and the toolbar.
import { openPanel } from "../panel.js";
import { toast } from "../toasts.js";
import { Choice } from "./choice.js";
import { clock, duration } from "./clock.js";
import { followGestures } from "./gestures.js";
import { AXIS } from "./lanes.js";
import { EDGE_PX, Plot } from "./plot.js";
import { counted, describe } from "./words.js";

const ZOOM_STEP = 2;
const TIP_OFFSET_PX = 24;

export class Timeline {
  #root;
  #plot;
  #choice;
  #onChoice;
  // Steps wait for one another, so that quick keys each move by one.
  #steps = Promise.resolve();

  /** `onChoice` is given the one mark that is chosen, or null. */
  constructor(root, onChoice) {
    this.#root = root;
    this.#onChoice = onChoice;
    this.#plot = new Plot(this.#part("plot").querySelector("svg"), root.dataset.api, () => this.#describeView());
    this.#choice = new Choice(root.dataset, this.#plot.source, (moved) => this.#showChoice(moved));
    this.#followPointer();
    this.#part("plot").addEventListener("keydown", (event) => this.#press(event));
    root.addEventListener("click", ({ target }) => this.#actions()[target.closest("[data-do]")?.dataset.do]?.());
    for (const name of ["tick", "changed", "reconnected", "activity"]) {
      document.body.addEventListener(name, () => this.#plot.source.refresh());
    }
    document.body.addEventListener("panel-shown", () => this.#choice.follow());
    this.#plot.source.refresh().then(() => this.#choice.follow());
  }

  /** The stretches in which nothing happened. */
  get quiet() {
    return this.#plot.story?.quiet ?? [];
  }

  /** Marks the time that the player has reached, or none. */
  playing(time) {
    this.#plot.overlay({ playing: time });
  }

  #part(name) {
    return this.#root.querySelector(`[data-part=${name}]`);
  }

  #actions() {
    const plot = this.#plot;
    const { first, second } = this.#choice;
    const width = plot.scale?.width ?? 0;
    const chosen = first && plot.scale?.x((second ?? first).time);
    const centre = first && chosen >= 0 && chosen <= width ? chosen : width / 2;
    return {
      "zoom-in": () => plot.zoom(1 / ZOOM_STEP, centre),
      "zoom-out": () => plot.zoom(ZOOM_STEP, centre),
      all: () => plot.show(0, Infinity),
      "pan-back": () => plot.pan(-width / 2),
      "pan-on": () => plot.pan(width / 2),
      previous: () => this.#step("snapshot", "before"),
      next: () => this.#step("snapshot", "after"),
      "extend-back": () => this.#step("snapshot", "before", { extend: true }),
      "extend-on": () => this.#step("snapshot", "after", { extend: true }),
      first: () => this.#step("snapshot", "after", { fromEnd: true }),
      last: () => this.#step("snapshot", "before", { fromEnd: true }),
      "previous-command": () => this.#step("command", "before"),
      "next-command": () => this.#step("command", "after"),
      "previous-failure": () => this.#step("failure", "before", { wrap: true }),
      "next-failure": () => this.#step("failure", "after", { wrap: true }),
      refusals: () => this.#openLog({ outcome: "refused" }),
      pair: () => this.#pairing(this.#part("pair").ariaPressed !== "true"),
      clear: () => first && this.#choice.choose(null),
    };
  }

  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = {
      ArrowLeft: event.shiftKey ? "extend-back" : "previous",
      ArrowRight: event.shiftKey ? "extend-on" : "next",
      ArrowUp: "previous-command",
      ArrowDown: "next-command",
      ...Object.fromEntries(["f", "F"].map((key) => [key, event.shiftKey ? "previous-failure" : "next-failure"])),
      r: "refusals",
      R: "refusals",
      Home: "first",
      End: "last",
      PageUp: "pan-back",
      PageDown: "pan-on",
      Escape: "clear",
      "+": "zoom-in",
      "=": "zoom-in",
      "-": "zoom-out",
      0: "all",
    }[event.key];
    if (!action) return;
    event.preventDefault();
    this.#actions()[action]();
  }

  #inTurn(work) {
    this.#steps = this.#steps.then(work).catch((error) => toast(error.message, "bad"));
  }

  #step(kind, direction, { extend = false, fromEnd = false, wrap = false } = {}) {
    this.#inTurn(async () => {
      const choice = this.#choice;
      const from = fromEnd ? null : (choice.second ?? choice.first);
      const beyond = (at) => choice.find(kind, { [direction]: at ?? "end" });
      const mark = (await beyond(from?.at)) ?? (wrap && from ? await beyond(null) : null);
      if (!mark) return this.#say(from ? `No ${kind} ${direction} this.` : `No ${kind} yet.`);
      if (extend && choice.first?.kind === "snapshot") choice.choose(choice.first, mark);
      else choice.choose(mark);
    });
  }

  #openLog(filters) {
    openPanel(`${this.#root.dataset.network}?${new URLSearchParams(filters)}`);
    // In one column the panel is below the terminal.
    document.getElementById("panel").scrollIntoView({ block: "nearest" });
  }

  #pairing(on) {
    this.#part("pair").ariaPressed = String(on);
    this.#describeView();
  }

  #followPointer() {
    const plot = this.#plot;
    const inner = ({ x, y }) => ({ x: x - EDGE_PX, y });
    const timeAt = (x) => plot.scale.time(Math.max(0, Math.min(x - EDGE_PX, plot.scale.width)));
    followGestures(this.#part("plot"), {
      pans: (y) => y < AXIS.bottom || !plot.scale,
      pan: (pixels) => plot.pan(pixels),
      zoom: (factor, x) => plot.zoom(factor, x - EDGE_PX),
      hover: (at) => this.#tip(plot.sheet?.find(inner(at)), at),
      leave: () => this.#tip(null),
      choose: (at, extend) => plot.sheet && this.#inTurn(() => this.#pick(plot.sheet.find(inner(at)), timeAt(at.x), extend)),
      sweep: (from, to) => (from === null ? this.#showChoice(false) : plot.overlay({ first: { time: timeAt(from) }, second: { time: timeAt(to) } })),
      swept: (...ends) => {
        const times = ends.map(timeAt);
        this.#inTurn(async () => this.#choice.choose(...(await Promise.all(times.map((time) => this.#nearest(time))))));
      },
    });
  }

  #nearest(time) {
    const { scale } = this.#plot;
    return this.#choice.nearest(time, (mark) => Math.abs(scale.x(mark.time) - scale.x(time)));
  }

  async #pick(mark, time, shifted) {
    const choice = this.#choice;
    const pairing = this.#part("pair").ariaPressed === "true";
    const extend = (shifted || pairing) && choice.first;
    const alone = !extend && !pairing;
    if (alone && mark?.kind === "command") return choice.choose(mark);
    if (alone && mark?.kind === "traffic") return this.#openLog({ outcome: mark.outcome, from: mark.from, to: mark.to });
    if (alone && mark?.kind === "fold") return this.#plot.show(mark.time, mark.end);
    if (alone && mark?.kind === "bucket" && mark.commands) {
      const after = new Date(mark.time).toISOString();
      return choice.choose(await choice.find(mark.failures ? "failure" : "command", { after }));
    }
    const named = mark?.kind === "snapshot" ? mark : mark?.kind === "fork" && mark.id && (await choice.find("snapshot", { id: mark.id }));
    const snapshot = named || (await this.#nearest(time));
    if (!snapshot) return this.#say("No snapshot yet.");
    if (!extend) return choice.choose(snapshot);
    this.#pairing(false);
    choice.choose(choice.first.kind === "snapshot" ? choice.first : await this.#nearest(choice.first.time), snapshot);
  }

  #tip(mark, at) {
    const [tip, plot] = [this.#part("tip"), this.#part("plot")];
    tip.hidden = !mark;
    plot.dataset.pointer = at?.y < AXIS.bottom ? "axis" : mark ? "mark" : "";
    if (!mark) return;
    const { title, detail } = describe(mark);
    [tip.firstElementChild.textContent, tip.lastElementChild.textContent] = [title, detail];
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(plot.offsetLeft + at.x - TIP_OFFSET_PX, this.#root.clientWidth - tip.offsetWidth))}px`;
  }

  #say(text) {
    this.#part("spoken").textContent = text;
  }

  #showChoice(moved) {
    const { first, second } = this.#choice;
    this.#plot.overlay({ first, second });
    this.#root.toggleAttribute("data-chosen", Boolean(first));
    this.#part("between").hidden = !second;
    if (second) {
      const [from, to] = this.#choice.ends.map((mark) => mark.id);
      this.#part("compare").search = new URLSearchParams({ from, to });
      this.#part("bisect").search = new URLSearchParams({ good: from, bad: to });
    }
    this.#describeView();
    if (!moved) return;
    const last = second ?? first;
    if (last) this.#plot.reveal(last.time);
    const said = last && describe(this.#plot.story?.placed(last) ?? last);
    this.#say(said ? `${second ? `From ${clock(first.time)} to: ` : ""}${said.title}. ${said.detail}` : "");
    this.#onChoice(second ? null : first);
  }

  #summary() {
    const { story, scale, range } = this.#plot;
    if (this.#part("pair").ariaPressed === "true") return `Choose the ${this.#choice.first ? "second" : "first"} moment.`;
    if (this.#choice.second) {
      const [from, to] = this.#choice.ends.map((mark) => mark.time);
      return `${clock(from)} to ${clock(to, from)} · ${duration(to - from)}`;
    }
    if (!scale) return "";
    const { commands, snapshots } = story.totals;
    if (range) return `Showing ${clock(scale.from)} to ${range.to < Infinity ? clock(scale.to, scale.from) : "now"}`;
    return `${counted(commands, "command")} and ${counted(snapshots, "snapshot")} since ${clock(story.start)}`;
  }

  #describeView() {
    const { story, sheet, source } = this.#plot;
    const write = (name, text) => this.#part(name).textContent === text || (this.#part(name).textContent = text);
    const empty = story && !story.totals.snapshots && !story.totals.commands && !story.traffic.length;
    const waiting = story ? (empty ? "Commands and snapshots appear here as they happen." : "") : "Loading…";
    write("note", source.problem ? `${source.problem} Trying again…` : waiting);
    write("summary", this.#summary());
    write("cpu", sheet?.peaks?.cpu ?? "");
    write("memory", sheet?.peaks?.memory ?? "");
    const failures = story?.totals.failures ?? 0;
    const button = this.#part("failures").parentElement;
    write("failures", failures ? `${failures.toLocaleString()} failed` : "No failures");
    button.ariaDisabled = failures ? null : "true";
    button.title = failures ? "Go back to the previous failure (Shift+F)" : "No command has failed.";
  }
}
