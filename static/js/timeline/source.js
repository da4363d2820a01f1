// Keeps two replies of the API current: one for the whole history, and a finer one for the range in view.
import { fetchJson } from "../fetching.js";
import { storyOf } from "./story.js";

const SETTLES_MS = 120;

export class Source {
  /** Why the last request failed, if it did. */
  problem = "";
  #address;
  #onChange;
  #whole = null;
  #part = null;
  #wanted = null;
  #clockAhead = 0;
  #asking = false;
  #settling;

  constructor(address, onChange) {
    this.#address = address;
    this.#onChange = onChange;
  }

  /** By the server's clock, which the reader's may not agree with. */
  get now() {
    return Date.now() + this.#clockAhead;
  }

  /** Null until there is a reply. The coarse one stands in while the view is outside the fine one. */
  story(range) {
    const part = this.#part;
    const covers = range && part && part.wanted.from <= range.from && part.wanted.to >= range.to;
    return this.#whole && storyOf(this.#whole, covers ? part : this.#whole, this.now);
  }

  async refresh() {
    if (this.#asking) return;
    this.#asking = true;
    const reply = await this.#ask({ unless_version: this.#whole?.version });
    if (reply) {
      this.#whole = reply;
      this.#clockAhead = Date.parse(reply.now) - Date.now();
    }
    if (this.#part?.version !== this.#whole?.version) await this.#fetchPart();
    this.#asking = false;
    this.#onChange();
  }

  /** `{from, to}`, where `to` may be Infinity, or null for no finer reply. */
  lookAt(range) {
    this.#wanted = range;
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => this.#fetchPart().then(this.#onChange), SETTLES_MS);
  }

  async #fetchPart() {
    const wanted = this.#wanted;
    if (!wanted) return;
    const [from, to] = [wanted.from, wanted.to].map((time) => (time < Infinity ? new Date(time).toISOString() : null));
    const reply = await this.#ask({ from, to });
    if (reply && wanted === this.#wanted) this.#part = { ...reply, wanted };
  }

  async #ask(parameters) {
    try {
      const reply = await fetchJson(this.#address, parameters);
      this.problem = "";
      return reply;
    } catch (error) {
      this.problem = error.message;
      return null;
    }
  }
}
