import { fetchJson } from "../fetching.js";
import { tenant } from "../tenant.js";
import { announce } from "../requests.js";
import { Connection } from "./connection.js";
import { Painter } from "./painter.js";
import { bytesOf } from "./playback.js";
import { openScreen } from "./screen.js";

const LARGEST_SIDE = 1000;
// Narrowing cuts off the line that the cursor is on, so a collapsed window is ignored.
const FEWEST_COLUMNS = 20;
const QUIET_MS = 600;
const NEWLINE = 0x0a;
const CTRL_C = "\x03";
// Ends an escape sequence that lost output has left open.
const CANCEL = Uint8Array.of(0x18);
// What xterm.js sends by itself: answers to queries, and changes of focus. None of it is typing.
const REPORT = /^\x1b(\[[?>]?[\d;]*([cRnt]|\$y)|\[[IO]|[\]P].*)$/s;

/** One terminal of a session: its screen, joined to its socket. */
export class TerminalView {
  element = Object.assign(document.createElement("div"), { className: "terminal-screen", role: "tabpanel" });
  /** Null while attached; otherwise `{text, busy, ended}` and perhaps `{action, act}` for a button. */
  status = { text: "Connecting…", busy: true };

  #terminal;
  #fit;
  #painter;
  #connection;
  #onStatus;
  #name;
  #blank = true;
  #wake = false;
  #mayType = true;
  #error = "";
  #quiet;
  #room = { cols: 80, rows: 24 };

  constructor(parent, session, name, { onStatus, leave }) {
    parent.prepend(this.element);
    this.#name = name;
    this.#onStatus = onStatus;
    ({ terminal: this.#terminal, fit: this.#fit } = openScreen(this.element, name, leave));
    this.#painter = new Painter(this.#terminal);
    this.#measure();
    this.#terminal.resize(this.#room.cols, this.#room.rows);
    this.#connection = new Connection(() => this.#address(session, name), {
      output: (bytes, painted) => this.#paint(bytes, painted),
      message: (message) => this.#obey(message),
      lost: () => this.#say({ text: "Disconnected. Reconnecting…", busy: true }),
      refused: () => this.#say({ text: this.#error, ended: true, action: "Try again", act: () => this.#start() }),
    });

    const encoder = new TextEncoder();
    this.#terminal.onData((text) => {
      if (!this.#mayType || (this.status && REPORT.test(text))) return;
      if (text === CTRL_C) this.#painter.interrupt();
      this.#connection.type(encoder.encode(text));
    });
    this.#terminal.onBinary((text) => {
      if (this.#mayType && !this.status) this.#connection.type(Uint8Array.from(text, (c) => c.charCodeAt(0)));
    });
    // Viewers share one size. Whoever last used the terminal has it fit their window.
    this.#terminal.onKey(() => this.#claimSize());
    this.#terminal.textarea.addEventListener("focus", () => this.#claimSize());
    this.#connection.open();
  }

  fit() {
    this.#measure();
    this.#claimSize();
  }

  focus() {
    this.#terminal.focus();
  }

  hurry() {
    if (this.status?.busy) this.#connection.hurry();
  }

  dispose() {
    this.#connection.close();
    this.#terminal.dispose();
    this.element.remove();
  }

  /** Only when the space changes: rounding makes the answer depend on the size that the terminal has. */
  #measure() {
    const { cols, rows } = this.#fit.proposeDimensions() ?? {};
    if (!(cols >= FEWEST_COLUMNS && rows)) return;
    this.#room = { cols: Math.min(cols, LARGEST_SIDE), rows: Math.min(rows, LARGEST_SIDE) };
  }

  #claimSize() {
    const { cols, rows } = this.#room;
    if (!this.#mayType || (cols === this.#terminal.cols && rows === this.#terminal.rows)) return;
    this.#terminal.resize(cols, rows);
    this.#connection.tell({ type: "resize", cols, rows });
  }

  #address(session, name) {
    const query = new URLSearchParams({ name, acting_tenant: tenant, ack: true, wake: this.#wake, ...this.#room });
    this.#wake = false;
    return `${location.origin.replace("http", "ws")}/ws/sessions/${session}/terminal?${query}`;
  }

  #start() {
    this.#wake = true;
    this.#say({ text: "Connecting…", busy: true });
    this.#connection.open();
    this.focus();
  }

  #say(status) {
    this.status = status;
    this.#onStatus();
  }

  #paint(bytes, painted) {
    this.#painter.paint(bytes, painted);
    if (!bytes.includes(NEWLINE)) return;
    // A command has probably ended once its output stops, and the panel may have something new to show.
    clearTimeout(this.#quiet);
    this.#quiet = setTimeout(() => document.hidden || announce("activity"), QUIET_MS);
  }

  /** From the store, so nothing is woken. Without it the terminal just stays empty. */
  async #showLastScreen(snapshot) {
    const reply = await fetchJson(`/api/v1/snapshots/${snapshot}/terminals`).catch(() => null);
    const last = reply?.results.find((each) => each.name === this.#name);
    if (!last || !this.#blank || !this.element.isConnected) return;
    this.#blank = false;
    this.#terminal.resize(last.cols, last.rows);
    this.#painter.paint(bytesOf(last.screen), () => {});
  }

  #obey(message) {
    // Output is painted later than it arrives, so whatever changes the screen queues up behind it.
    switch (message.type) {
      case "attached":
        this.#mayType = message.may_type;
        this.#say(null);
        break;
      case "reset":
        this.#blank = false;
        this.#painter.paint(CANCEL, () => {
          this.#terminal.reset();
          this.#terminal.resize(message.cols, message.rows);
        });
        break;
      case "size":
        this.#painter.paint(new Uint8Array(), () => this.#terminal.resize(message.cols, message.rows));
        break;
      case "waiting":
        this.#say({ text: "Waiting for the session…", busy: true });
        break;
      case "paused":
        if (this.#blank && message.snapshot) this.#showLastScreen(message.snapshot);
        if (message.reason === "isolation") this.#say({ text: "Paused until the session is moved to another backend." });
        else this.#say({ text: "Paused. Type to pick up where you left off.", action: "Resume", act: () => this.#start() });
        break;
      case "exit": {
        this.#connection.close();
        const text = message.exit_code ? `The shell ended with code ${message.exit_code}.` : "The shell ended.";
        this.#say({ text, ended: true, action: "Start a new one", act: () => this.#start() });
        break;
      }
      case "error":
        this.#error = message.message;
        break;
    }
  }
}
