// The session page. Only the panel and the header are ever replaced, so the terminals stay connected.
import "./panel.js";
import "./uploads.js";
import "./editor.js";
import "./diffs.js";
import "./cells/console.js";
import { announce } from "./requests.js";
import { PastTerminal } from "./terminal/past.js";
import { TerminalTabs } from "./terminal/tabs.js";
import { Timeline } from "./timeline/timeline.js";

const status = document.getElementById("status");
const version = () => status.querySelector("[data-version]").dataset.version;
let seen = version();

// Someone else, or the server itself, may pause, rewind or rename the session.
status.addEventListener("htmx:afterSwap", () => {
  document.title = `${status.querySelector("h1").textContent} · Space Portal`;
  if (version() !== seen) announce("changed");
  seen = version();
});

const terminals = document.getElementById("terminals");
const timeline = new Timeline(document.getElementById("timeline"), (mark) => past.open(mark));
const past = new PastTerminal(document.getElementById("past"), terminals, timeline);
new TerminalTabs(terminals);

// The past has become the present.
document.body.addEventListener("rewound", () => past.close());
