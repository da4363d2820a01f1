// A sandbox's results as elements. Its text stays text, and its HTML goes into a frame with no origin.
const TABLE = "application/vnd.space.table+json";
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MOST_ROWS = 200;
const MOST_TEXT = 200_000;

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Something that scrolls must be within the keyboard's reach. */
const scrolling = (made) => Object.assign(made, { tabIndex: 0 });
export const withoutColours = (text) => text.replace(/\x1b\[[0-9;]*[A-Za-z]/g, "");
export const block = (className, text) => scrolling(element("pre", className, withoutColours(text.slice(0, MOST_TEXT))));

function table({ columns, rows, total_rows: total }) {
  const shown = rows.slice(0, MOST_ROWS);
  const align = columns.map((_, index) => (shown.some((row) => typeof row[index] === "number") ? "number" : ""));
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const cell = (value, index) => element("td", `${align[index]} ${value === null ? "muted" : ""}`, text(value));
  const head = columns.map(({ name, type }, index) => Object.assign(element("th", align[index], name), { title: String(type) }));
  const body = shown.map((row) => element("tr", "", ...row.map(cell)));
  const grid = element("table", "", element("thead", "", element("tr", "", ...head)), element("tbody", "", ...body));
  const all = total === null ? `over ${rows.length}` : total;
  const count = total === shown.length ? `${total} ${total === 1 ? "row" : "rows"}` : `The first ${shown.length} of ${all} rows`;
  return [scrolling(element("div", "grid", grid)), element("p", "muted small", count)];
}

function framed(html, address) {
  const frame = Object.assign(element("iframe", ""), { src: address, title: "HTML result", sandbox: "allow-scripts" });
  frame.addEventListener("load", () => frame.contentWindow.postMessage(html, "*"));
  return frame;
}

addEventListener("message", ({ source, data }) => {
  const frame = [...document.querySelectorAll(".cell iframe")].find((each) => each.contentWindow === source);
  if (frame && Number.isFinite(data)) frame.style.height = `${data}px`;
});

/** The richest of a result's forms. */
export function render(data, frameAddress) {
  const picture = (src) => [Object.assign(element("img", ""), { src, alt: (data["text/plain"] ?? "Picture").slice(0, 200) })];
  const type = PICTURES.find((each) => each in data);
  if (type) return picture(`data:${type};base64,${data[type]}`);
  if (data["image/svg+xml"]) return picture(`data:image/svg+xml,${encodeURIComponent(data["image/svg+xml"].toWellFormed())}`);
  if (data[TABLE]) return table(data[TABLE]);
  if (data["text/html"]) return [framed(data["text/html"], frameAddress)];
  const json = "application/json" in data ? JSON.stringify(data["application/json"], null, 2) : null;
  return [block("", json ?? data["text/markdown"] ?? data["text/plain"] ?? "")];
}
