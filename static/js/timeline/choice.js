// What is chosen on the timeline. The panel's address says so, which gives every choice a link.
import { fetchJson } from "../fetching.js";
import { openPanel } from "../panel.js";
import { commandMark, snapshotMark } from "./story.js";

const ID = /^[0-9a-f-]{36}$/;

export class Choice {
  /** Nothing, one snapshot or command, or two snapshots of which `first` was chosen first. */
  first = null;
  second = null;
  #links;
  #source;
  #onChange;
  #turn = 0;

  /** `links` has the addresses of `mark`, `moments`, `commands` and `changes`. */
  constructor(links, source, onChange) {
    this.#links = links;
    this.#source = source;
    this.#onChange = onChange;
  }

  /** Earlier and later. */
  get ends() {
    return [this.first, this.second].sort((a, b) => a.time - b.time);
  }

  /** The `snapshot`, `command` or `failure` with an `id`, or the next `before` or `after` a time. Or null. */
  async find(kind, where) {
    const { mark } = await fetchJson(this.#links.mark, { kind, ...where });
    return mark && (kind === "snapshot" ? snapshotMark(mark) : commandMark(mark, this.#source.now));
  }

  /** The snapshot closest to a time, where `distance` measures how far a mark is. */
  async nearest(time, distance) {
    const at = new Date(time).toISOString();
    const found = await Promise.all([{ before: at }, { after: at }].map((where) => this.find("snapshot", where)));
    return found.filter(Boolean).sort((a, b) => distance(a) - distance(b))[0] ?? null;
  }

  choose(first, second = null) {
    this.#turn += 1;
    this.#set(first, second?.id === first?.id ? null : second);
    openPanel(this.#address());
  }

  /** Follows the address, wherever it was changed. */
  async follow() {
    const turn = (this.#turn += 1);
    const wanted = this.#linked();
    const known = [this.first, this.second].filter(Boolean);
    if (wanted.length === known.length && wanted.every(([, id]) => known.some((mark) => mark.id === id && !mark.running))) return;
    const marks = await Promise.all(wanted.map(([kind, id]) => this.find(kind, { id }).catch(() => null)));
    if (turn === this.#turn) this.#set(...(marks.includes(null) ? [] : marks));
  }

  #set(first = null, second = null) {
    const moved = first?.id !== this.first?.id || second?.id !== this.second?.id;
    Object.assign(this, { first, second });
    this.#onChange(moved);
  }

  #address() {
    const { moments, commands, changes } = this.#links;
    if (this.second) return `${changes}?from=${this.ends[0].id}&to=${this.ends[1].id}`;
    if (this.first?.kind === "command") return `${commands}?${new URLSearchParams({ id: this.first.id })}`;
    return this.first ? `${moments}/${this.first.id}` : moments;
  }

  #linked() {
    const { moments, commands, changes } = this.#links;
    const query = new URLSearchParams(location.search);
    const snapshots = (...ids) => (ids.every((id) => ID.test(id)) ? ids.map((id) => ["snapshot", id]) : []);
    if (location.pathname === commands) return query.get("id") ? [["command", query.get("id")]] : [];
    if (location.pathname === changes) return snapshots(query.get("from"), query.get("to"));
    return location.pathname.startsWith(`${moments}/`) ? snapshots(location.pathname.slice(moments.length).split("/")[1]) : [];
  }
}
