// Draws each lane of the timeline onto a sheet. The heights here match the lane names in timeline.css.
import { MINUTE, duration, ticks } from "./clock.js";
import { REACH_PX, fitted } from "./sheet.js";
import { cores, hostsOf, megabytes, oneLine, outcome } from "./words.js";

export const HEIGHT = 174;
export const AXIS = { top: 0, bottom: 20 };
export const SNAPSHOTS = { top: 20, bottom: 70, labels: 31, trunk: 47, branch: 61 };
export const COMMANDS = { top: 70, bottom: 98 };
const NETWORK = { top: 98, bottom: 116 };
const CHANGES = { top: 116, bottom: 144, base: 133 };
const USAGE = { top: 144, bottom: HEIGHT };
const WHOLE = { top: 0, bottom: HEIGHT };

const SANS_PX = 6.4;
const MONO_PX = 6.7;
const LONGEST_LABEL_PX = 260;
const LONG_WAIT_MS = 10 * MINUTE;
const MOST_FAILURES_IN_CROWD = 40;
const FLAGGED = ["moved", "limit", "failed", "files_lost", "files_rescued", "storage"];
const ICONS = { forked: "git-fork", moved: "move-horizontal" };

const classes = (...names) => names.filter(Boolean).join(" ");
export const levelOf = (mark) => (mark.abandoned ? SNAPSHOTS.branch : SNAPSHOTS.trunk);

function axis(sheet) {
  const { scale } = sheet;
  const folds = sheet.inView(scale.folds.map(([time, end]) => ({ kind: "fold", time, end })));
  const taken = [];
  function label(text, left, right, attributes) {
    if (left < -10 || right > scale.width + 10 || taken.some(([from, to]) => from < right && to > left)) return;
    taken.push([left, right]);
    sheet.add("text", { y: 14, ...attributes }, text);
  }
  function labelFold({ time, end }) {
    const [text, x] = [duration(end - time), (sheet.x(time) + sheet.x(end)) / 2];
    label(text, x - text.length * 3, x + text.length * 3, { class: "fold-label", x });
  }
  for (const fold of folds) {
    const [left, right] = [sheet.x(fold.time), sheet.x(fold.end)];
    sheet.box("fold", left + 5, right - 5, AXIS.bottom, HEIGHT);
    sheet.target(fold, WHOLE, left + REACH_PX, right - REACH_PX, -8);
  }
  // Where labels compete, a long wait comes before the time of day, and a short one after it.
  folds.filter((fold) => fold.end - fold.time >= LONG_WAIT_MS).forEach(labelFold);
  for (const tick of ticks(scale)) {
    const x = sheet.x(tick.time);
    sheet.add("path", { class: "grid", d: `M${x} ${AXIS.bottom - 4}V${HEIGHT}` });
    label(tick.label, x, x + 4 + tick.label.length * SANS_PX, { x: x + 1 });
  }
  folds.forEach(labelFold);
  sheet.add("path", { class: "grid", d: `M-20 ${AXIS.bottom + 0.5}H${scale.width + 20}` });
}

/** The line of history. What a rewind left behind leaves it as a branch that ends. */
function lines(sheet, story) {
  const { trunk, branch } = SNAPSHOTS;
  sheet.add("path", { class: "trunk", d: `M${sheet.x(story.start)} ${trunk}H${sheet.x(story.now)}` });
  for (const pause of sheet.inView(story.pauses)) {
    const [left, right] = [sheet.x(pause.time), sheet.x(pause.end)];
    sheet.box("blank", left, right, trunk - 2, trunk + 2);
    sheet.add("path", { class: "paused", d: `M${left} ${trunk}H${right}` });
    const middle = (Math.max(left, 0) + Math.min(right, sheet.scale.width)) / 2;
    if (right - left > 26) {
      sheet.add("circle", { class: "blank", cx: middle, cy: trunk, r: 8 });
      sheet.icon("", "pause", middle, trunk);
    }
    sheet.target(pause, SNAPSHOTS, left, right, -7);
  }
  for (const stretch of sheet.inView(story.abandoned)) {
    const [left, right] = [sheet.x(stretch.time), sheet.x(stretch.end)];
    const bend = Math.min(14, (right - left) / 2);
    sheet.box("left-behind", left, right, trunk + 1, HEIGHT);
    sheet.add("path", { class: "branch", d: `M${left} ${trunk}q0 ${branch - trunk} ${bend} ${branch - trunk}H${right}` });
    sheet.icon("", "undo-2", right + 13, branch);
    sheet.target(stretch, SNAPSHOTS, left, right + 18, -7);
  }
  const now = sheet.x(story.now);
  sheet.add("path", { class: "now", d: `M${now} ${trunk - 4}l7 4l-7 4z` });
}

function snapshots(sheet, story) {
  for (const bucket of sheet.inView(story.buckets).filter((each) => each.snapshots)) {
    const [left, right, y] = [sheet.x(bucket.time), sheet.x(bucket.end), levelOf(bucket)];
    sheet.box(classes("crowd", bucket.abandoned && "abandoned"), left - 1.5, right + 1.5, y - 3, y + 3, 1.5);
    sheet.target({ ...bucket, commands: 0, failures: 0 }, SNAPSHOTS, left, right, -4);
  }
  const shown = sheet.inView(story.snapshots);
  const small = shown.length > sheet.scale.width / 10;
  for (const snapshot of shown.sort((a, b) => Boolean(a.name) - Boolean(b.name))) {
    const kind = classes("snapshot", snapshot.memory && "memory", snapshot.name && "named", snapshot.abandoned && "abandoned");
    const x = sheet.x(snapshot.time);
    sheet.add("circle", { class: kind, cx: x, cy: levelOf(snapshot), r: snapshot.name ? 5.5 : small ? 2.5 : 3.75, "data-id": snapshot.id });
    sheet.target(snapshot, SNAPSHOTS, x, x, snapshot.name ? 3 : 0);
  }
}

/** Names, forks and trouble share the row above the line. Each gets the room up to the next. */
function labels(sheet, story) {
  const y = SNAPSHOTS.labels;
  const lane = { top: SNAPSHOTS.top, bottom: y + 8 };
  const flagged = [...story.snapshots.filter((each) => each.name), ...story.forks, ...story.events.filter((each) => FLAGGED.includes(each.type))];
  const marks = sheet.inView(flagged).sort((a, b) => a.time - b.time);
  let taken = -Infinity;
  marks.forEach((mark, index) => {
    const x = sheet.x(mark.time);
    let left = Math.max(x - 5, taken, 2);
    if (mark.kind === "fork") {
      left = Math.max(x + 14, taken);
      sheet.add("path", { class: "fork", d: `M${x} ${levelOf(mark)}Q${x} ${y} ${x + 12} ${y}` });
    }
    // A fork leaves to the right, so the name of its snapshot goes to the left.
    if (mark.kind === "snapshot" && marks[index + 1]?.id === mark.id) {
      const name = fitted(oneLine(mark.name), Math.min(x - Math.max(taken, 0) - 4, LONGEST_LABEL_PX), SANS_PX);
      sheet.add("text", { class: classes("name before", mark.abandoned && "abandoned"), x: x - 3, y: y + 4 }, name);
      return sheet.target(mark, lane, x - name.length * SANS_PX, x, 4);
    }
    if (left - x > LONGEST_LABEL_PX) return;
    const start = left;
    if (mark.kind !== "snapshot") {
      sheet.icon(mark.type in ICONS ? "fork" : mark.kind, ICONS[mark.type] ?? "triangle-alert", left + 6, y);
      left += 15;
    }
    const next = marks.slice(index + 1).find((other) => sheet.x(other.time) > x + 1);
    const room = Math.min(next ? sheet.x(next.time) - 10 : Infinity, sheet.scale.width, left + LONGEST_LABEL_PX) - left;
    const text = fitted(oneLine(mark.name ?? ""), room, SANS_PX);
    if (text) sheet.add("text", { class: classes("name", mark.kind, mark.abandoned && "abandoned"), x: left, y: y + 4 }, text);
    taken = left + text.length * SANS_PX + 4;
    sheet.target(mark, lane, start, taken, 4);
  });
}

function commands(sheet, story) {
  const [top, bottom] = [COMMANDS.top + 5, COMMANDS.bottom - 5];
  const crowds = sheet.inView(story.buckets).filter((each) => each.commands);
  const most = Math.max(...crowds.map((each) => each.commands));
  for (const bucket of crowds) {
    const [left, right] = [sheet.x(bucket.time), sheet.x(bucket.end)];
    const height = 5 + (bottom - top - 5) * (bucket.commands / most);
    const [kind, end] = [classes("command brief", bucket.abandoned && "abandoned"), Math.max(right - 1, left + 1.5)];
    sheet.box(kind, left, end, bottom - height, bottom, 1);
    const failed = Math.max(4, (height * bucket.failures) / bucket.commands);
    if (bucket.failures) sheet.box(`${kind} failed`, left, end, bottom - height, bottom - height + failed, 1);
    sheet.target(bucket, COMMANDS, left, right, -4);
  }
  const swamped = crowds.reduce((sum, bucket) => sum + bucket.failures, 0) > MOST_FAILURES_IN_CROWD;
  const shown = sheet.inView(story.commands).filter((each) => !(swamped && each.failed));
  // A server, or a shell's python3, runs on behind other commands. It is a thin line below them.
  const behind = new Set(shown.filter((each, index) => each.background || shown[index + 1]?.end < each.end));
  const foreground = shown.filter((each) => !behind.has(each) || each.failed);
  for (const command of behind) {
    const [left, right] = [sheet.x(command.time), sheet.x(command.end)];
    sheet.box(classes("command brief", command.running && "running"), left, Math.max(right, left + 4), bottom + 2, bottom + 4, 1);
    sheet.target(command, { top: bottom - 2, bottom: COMMANDS.bottom + 2 }, left, right, -1);
  }
  // Failures are drawn last, so that nothing covers them.
  for (const failures of [false, true]) {
    foreground.forEach((command, index) => {
      if (command.failed !== failures) return;
      const left = sheet.x(behind.has(command) ? command.end : command.time);
      const right = Math.max(sheet.x(command.end) - 1, left + 4);
      const state = classes(command.failed && "failed", command.running && "running", command.abandoned && "abandoned");
      const next = foreground[index + 1] ? sheet.x(foreground[index + 1].time) : Infinity;
      const start = Math.max(left, 0);
      const wording = (command.failed ? `${outcome(command)}: ` : "") + oneLine(command.text);
      const inside = fitted(wording, Math.min(right, next, sheet.scale.width) - start - 9, MONO_PX);
      const beside = inside ? "" : fitted(wording, Math.min(next, sheet.scale.width, right + LONGEST_LABEL_PX) - right - 10, MONO_PX);
      sheet.box(classes("command", !inside && "brief", state), left, right, top, bottom, 2.5).dataset.id = command.id;
      if (command.failed) sheet.add("path", { class: classes("flag", state), d: `M${left - 2} ${top - 7}h8l-4 5z` });
      if (inside || beside) {
        const kind = classes("command-text", inside && "inside", state);
        sheet.add("text", { class: kind, x: inside ? start + 5 : right + 6, y: bottom - 5 }, inside || beside);
      }
      sheet.target(command, COMMANDS, left, right + beside.length * MONO_PX, command.failed ? 3 : 0);
    });
  }
}

/** What got through lies low, so that a refusal stands out above it. A refused host is named where there is room. */
function network(sheet, story) {
  const [top, bottom] = [NETWORK.top + 3, NETWORK.bottom - 3];
  const shown = sheet.inView(story.traffic);
  ["allowed", "failed", "refused"].forEach((kind, rank) => {
    const marks = shown.filter((mark) => mark.outcome === kind);
    for (const mark of marks) {
      const left = sheet.x(mark.time);
      const right = Math.max(sheet.x(mark.end), left + 3);
      const next = shown.find((other) => other.time > mark.time);
      const room = Math.min(next ? sheet.x(next.time) : Infinity, sheet.scale.width, right + LONGEST_LABEL_PX) - right - 8;
      const text = kind === "refused" ? fitted(oneLine(hostsOf(mark)), room, MONO_PX) : "";
      sheet.box(`traffic ${kind}`, left, right, kind === "allowed" ? top + 5 : top, bottom, 1);
      if (text) sheet.add("text", { class: "refused-host", x: right + 4, y: bottom - 2 }, text);
      sheet.target(mark, NETWORK, left, right + text.length * MONO_PX, rank);
    }
  });
}

/** Lines added rise and lines removed fall, by their logarithm: one huge change must not flatten the rest. */
function changes(sheet, story) {
  const { top, base, bottom } = CHANGES;
  const sizes = (mark) => (mark.kind === "bucket" ? mark : mark.changed);
  const shown = sheet.inView([...story.buckets, ...story.snapshots]).filter((mark) => sizes(mark)?.files);
  const most = Math.log1p(Math.max(10, ...shown.flatMap((mark) => [sizes(mark).added, sizes(mark).removed])));
  sheet.add("path", { class: "grid", d: `M-20 ${base}H${sheet.scale.width + 20}` });
  const half = shown.length > sheet.scale.width / 10 ? 1 : 2.5;
  for (const mark of shown) {
    const { added, removed } = sizes(mark);
    const left = sheet.x(mark.time) - (mark.end ? 0 : half);
    const right = mark.end ? Math.max(sheet.x(mark.end) - 1, left + 1.5) : left + 2 * half;
    const height = (count, room) => Math.max(2, (room * Math.log1p(count)) / most);
    const faded = mark.abandoned && "abandoned";
    if (added) sheet.box(classes("added", faded), left, right, base - height(added, base - top - 2), base, 1);
    if (removed) sheet.box(classes("removed", faded), left, right, base, base + height(removed, bottom - base - 1), 1);
    if (!added && !removed) sheet.box(classes("touched", faded), left, right, base - 2, base + 2, 1);
    sheet.target(mark, CHANGES, left, right);
  }
}

function usage(sheet, story) {
  const shown = sheet.inView(story.usage);
  if (!shown.length) return;
  const [floor, room] = [USAGE.bottom - 2, USAGE.bottom - USAGE.top - 6];
  const [mostCpu, mostMemory] = ["cpu", "memory"].map((name) => Math.max(...shown.map((each) => each[name])));
  let [cpu, memory, reached] = ["", "", -Infinity];
  for (const sample of shown) {
    const left = Math.max(sheet.x(sample.time), reached);
    const right = Math.max(sheet.x(sample.end), left + 1);
    cpu += `M${left} ${floor}V${floor - 1 - (room * sample.cpu) / Math.max(mostCpu, 1)}H${right}V${floor}z`;
    memory += `${left - reached < 6 ? "L" : "M"}${left} ${floor - (room * sample.memory) / (mostMemory || 1)}H${right}`;
    reached = sheet.x(sample.end);
    sheet.target(sample, USAGE, left, right);
  }
  sheet.add("path", { class: "cpu", d: cpu });
  sheet.add("path", { class: "memory-use", d: memory });
  sheet.peaks = { cpu: cores(mostCpu), memory: megabytes(mostMemory) };
}

export function drawLanes(sheet, story) {
  for (const lane of [axis, lines, usage, changes, network, commands, labels, snapshots]) lane(sheet, story);
}

/** One mark, or the stretch between two. */
export function drawChoice(sheet, { first, second }) {
  if (!first) return;
  const [left, right] = [sheet.x(first.time), sheet.x(second?.time ?? first.end ?? first.time)];
  if (second) sheet.box("chosen-range", Math.min(left, right), Math.max(left, right), AXIS.bottom, HEIGHT);
  if (first.kind === "command") {
    sheet.add("path", { class: "playhead faint", d: `M${left} ${AXIS.bottom}V${COMMANDS.top}M${left} ${COMMANDS.bottom}V${HEIGHT}` });
    sheet.box("ring", left - 2.5, Math.max(right - 1, left + 4) + 2.5, COMMANDS.top + 2.5, COMMANDS.bottom - 2.5, 4);
    return;
  }
  for (const mark of second ? [first, second] : [first]) {
    const x = sheet.x(mark.time);
    sheet.add("path", { class: "playhead", d: `M${x} ${SNAPSHOTS.trunk}V${HEIGHT}` });
    if (mark.kind !== "snapshot") continue;
    sheet.add("circle", { class: "ring blank", cx: x, cy: levelOf(mark), r: 7.5 });
    sheet.add("circle", { class: classes("snapshot", mark.memory && "memory"), cx: x, cy: levelOf(mark), r: 4 });
  }
}
