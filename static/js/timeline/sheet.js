// One drawing of the timeline: its shapes, and the marks that the pointer can find among them.
const SVG = "http://www.w3.org/2000/svg";
export const REACH_PX = 9;
// Far enough out of view that no cut edge shows, and near enough that browsers draw it exactly.
const BEYOND_PX = 200;

function shape(name, attributes, text = "") {
  const element = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

/** As much of `text` as fits, or nothing if that is too little to read. */
export function fitted(text, room, characterWidth) {
  const [characters, most] = [[...text], Math.floor(room / characterWidth)];
  if (characters.length <= most) return text;
  return most < 6 ? "" : `${characters.slice(0, most - 1).join("")}…`;
}

export class Sheet {
  root = document.createDocumentFragment();
  #targets = [];

  constructor(scale) {
    this.scale = scale;
  }

  x(time) {
    return Math.round(Math.min(Math.max(this.scale.x(time), -BEYOND_PX), this.scale.width + BEYOND_PX) * 10) / 10;
  }

  inView(marks) {
    return marks.filter((mark) => this.x(mark.end ?? mark.time) > -REACH_PX && this.x(mark.time) < this.scale.width + REACH_PX);
  }

  add(name, attributes, text) {
    return this.root.appendChild(shape(name, attributes, text));
  }

  box(kind, left, right, top, bottom, rx = 0) {
    return this.add("rect", { class: kind, x: left, y: top, width: Math.max(right - left, 0), height: bottom - top, rx });
  }

  icon(kind, name, x, y) {
    this.add("use", { class: `glyph ${kind}`, href: `#icon-${name}`, x: x - 6, y: y - 6, width: 12, height: 12 });
  }

  /** Where marks overlap, the one with the highest `rank` is found. */
  target(mark, lane, left, right = left, rank = 0) {
    this.#targets.push({ mark, lane, left, right, rank });
  }

  find({ x, y }) {
    let [best, least] = [null, Infinity];
    for (const { mark, lane, left, right, rank } of this.#targets) {
      const distance = Math.max(left - x, x - right, 0);
      if (y < lane.top || y > lane.bottom || distance > REACH_PX || distance - rank > least) continue;
      [best, least] = [mark, distance - rank];
    }
    return best;
  }
}
