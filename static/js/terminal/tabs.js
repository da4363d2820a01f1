import { fetchJson } from "../fetching.js";
import { readFragment, writeFragment } from "../fragment.js";
import { recall, remember } from "../memory.js";
import { TerminalView } from "./view.js";

const FIRST = "main";
const RESIZE_SETTLES_MS = 100;

/** A session's terminals as tabs. One is attached when it is first shown, and then stays attached. */
export class TerminalTabs {
  #root;
  #list;
  #status;
  #tabs = new Map();
  #views = new Map();
  #current;

  constructor(root) {
    this.#root = root;
    this.#list = root.querySelector("[role=tablist]");
    this.#status = root.querySelector(".terminal-status");

    root.querySelector("[data-add]").addEventListener("click", () => this.#add());
    root.querySelector("[data-close]").addEventListener("click", () => this.#askToClose());
    this.#status.querySelector("button").addEventListener("click", () => this.#view.status.act());
    this.#list.addEventListener("keydown", (event) => this.#moveBetweenTabs(event));
    let settling;
    new ResizeObserver(() => {
      clearTimeout(settling);
      settling = setTimeout(() => this.#view?.fit(), RESIZE_SETTLES_MS);
    }).observe(root);
    document.addEventListener("terminal-closed", ({ detail }) => this.#remove(detail.value));
    document.body.addEventListener("slow-tick", () => this.#discover());
    document.body.addEventListener("reconnected", () => this.#views.forEach((view) => view.hurry()));
    addEventListener("hashchange", () => this.#linked() && this.#show(this.#linked()));
    this.#begin();
  }

  get #view() {
    return this.#views.get(this.#current);
  }

  #linked() {
    return readFragment("terminal");
  }

  async #begin() {
    // A paused session can't be asked for its terminals, so this browser's last list stands in.
    const names = (await this.#fetchNames()) ?? recall(`terminals:${this.#root.dataset.session}`, []);
    names.forEach((name) => this.#tab(name));
    this.#show(this.#linked() ?? names[0] ?? FIRST);
    if (document.activeElement === document.body && matchMedia("(pointer: fine)").matches) this.#view.focus();
  }

  async #fetchNames() {
    try {
      return (await fetchJson(this.#root.dataset.list)).names;
    } catch {
      return null;
    }
  }

  /** Follow what other viewers opened and closed. A tab in use here stays, and says that it ended. */
  async #discover() {
    const names = await this.#fetchNames();
    if (!names) return;
    names.forEach((name) => this.#tab(name));
    for (const name of this.#tabs.keys()) {
      if (!names.includes(name) && !this.#views.has(name)) this.#remove(name);
    }
  }

  #tab(name) {
    if (this.#tabs.has(name)) return;
    const tab = document.createElement("button");
    Object.assign(tab, { className: "button quiet compact", role: "tab", textContent: name, tabIndex: -1 });
    tab.addEventListener("click", () => this.#show(name).focus());
    this.#list.append(tab);
    this.#tabs.set(name, tab);
    this.#rememberNames();
  }

  #rememberNames() {
    remember(`terminals:${this.#root.dataset.session}`, [...this.#tabs.keys()]);
  }

  #show(name) {
    this.#tab(name);
    this.#current = name;
    for (const [other, tab] of this.#tabs) {
      tab.ariaSelected = String(other === name);
      tab.tabIndex = other === name ? 0 : -1;
    }
    for (const [other, view] of this.#views) view.element.hidden = other !== name;
    if (this.#view) {
      this.#view.fit();
    } else {
      const view = new TerminalView(this.#status.parentElement, this.#root.dataset.session, name, {
        onStatus: () => this.#showStatus(),
        leave: () => document.querySelector(".side-tabs a").focus(),
      });
      this.#views.set(name, view);
    }
    writeFragment("terminal", name === FIRST ? null : name);
    this.#showStatus();
    return this.#view;
  }

  #showStatus() {
    const status = this.#view?.status;
    const button = this.#status.querySelector("button");
    this.#root.dataset.attached = !status;
    this.#status.hidden = !status;
    this.#status.querySelector("[data-text]").textContent = status?.text ?? "";
    this.#status.querySelector(".spinner").hidden = !status?.busy;
    button.hidden = !status?.action;
    button.textContent = status?.action ?? "";
  }

  #add() {
    let number = 2;
    while (this.#tabs.has(`shell ${number}`)) number += 1;
    this.#show(`shell ${number}`).focus();
  }

  #askToClose() {
    const name = this.#current;
    if (this.#view.status?.ended) return this.#remove(name);
    const address = `${this.#root.dataset.list}/close?${new URLSearchParams({ name })}`;
    htmx.ajax("GET", address, { source: this.#root, target: "#dialog" }).catch(() => {});
  }

  #remove(name) {
    this.#views.get(name)?.dispose();
    this.#views.delete(name);
    this.#tabs.get(name)?.remove();
    this.#tabs.delete(name);
    this.#rememberNames();
    if (name === this.#current) this.#show([...this.#tabs.keys()].at(-1) ?? FIRST);
  }

  #moveBetweenTabs(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const names = [...this.#tabs.keys()];
    const name = names.at((names.indexOf(this.#current) + step) % names.length);
    this.#show(name);
    this.#tabs.get(name).focus();
  }
}
