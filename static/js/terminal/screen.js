import "./styles.js";

const PALETTE = {
  black: "#2c313e", red: "#f47c82", green: "#6fd39a", yellow: "#e8c06c",
  blue: "#7fa6ff", magenta: "#cf9bf5", cyan: "#62cfdc", white: "#c9cedb",
  brightBlack: "#7c8498", brightRed: "#ff9ba0", brightGreen: "#8fe5b3", brightYellow: "#f5d690",
  brightBlue: "#a3beff", brightMagenta: "#dfb8fb", brightCyan: "#8ce1eb", brightWhite: "#ffffff",
  cursor: "#9aa6ff", selectionBackground: "#5362e466",
};
const SCROLLBACK_LINES = 10000;

/** An xterm.js terminal in `element`. `leave` is called for the keys that move the focus out of it. */
export function openScreen(element, label, leave) {
  const token = (name) => getComputedStyle(element).getPropertyValue(name).trim();
  const terminal = new Terminal({
    fontFamily: token("--mono"),
    fontSize: matchMedia("(max-width: 44rem)").matches ? 12 : 14,
    lineHeight: 1.2,
    scrollback: SCROLLBACK_LINES,
    theme: { ...PALETTE, background: token("--terminal"), foreground: token("--terminal-text") },
    // A program may print a link whose text hides where it leads, so links stay text.
    linkHandler: { activate() {} },
    logLevel: "off",
  });
  const fit = new FitAddon.FitAddon();
  terminal.loadAddon(fit);
  terminal.open(element);
  terminal.textarea.setAttribute("aria-label", `Terminal ${label}. Shift+Escape leaves it.`);

  terminal.attachCustomKeyEventHandler((event) => {
    const leaving = event.shiftKey && event.key === "Escape";
    const copying = event.ctrlKey && event.shiftKey && event.code === "KeyC";
    if (!leaving && !copying) return true;
    event.preventDefault();
    if (event.type === "keydown") leaving ? leave() : document.execCommand("copy");
    return false;
  });
  return { terminal, fit };
}
