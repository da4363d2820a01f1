// How the timeline's marks are put in words, for tips and for screen readers.
import { clock, duration } from "./clock.js";

const UNNAMED = {
  manual: "Unnamed snapshot",
  pause: "At a pause",
  rewind: "Before a rewind",
  restore: "Before a restore",
  rescue: "Files from a lost node",
  fork: "At a fork",
  rolling: "Automatic snapshot",
  command: "After a command",
};
const LEFT_BEHIND = "Left behind by a rewind or a lost node";

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const megabytes = (count) => (count >= 1024 ? `${(count / 1024).toFixed(1)} GB` : `${Math.round(count)} MB`);
export const cores = (count) => `${Math.round(count * 100)}%`;

/** One line, with whatever would hide or reorder the text around it spelled out. */
export function oneLine(text) {
  const spell = (character) => `\\u${character.codePointAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[ \t\r\n]+/g, " ").replace(/[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu, spell);
}

const lines = ({ files, added, removed }) => files > 0 && `${counted(files, "file")} changed, +${added} −${removed}`;
const words = (title, ...details) => ({ title: oneLine(title), detail: details.filter(Boolean).join(" · ") });

export const hostsOf = ({ host, hosts }) => (hosts > 1 ? `${host} and ${hosts - 1} more` : host);

export function outcome(command) {
  if (command.running) return "Running";
  if (command.timedOut) return "Timed out";
  return command.exit === null ? "Cut short" : `Exit ${command.exit}`;
}

/** `{title, detail}` for any mark. */
export function describe(mark) {
  const abandoned = mark.abandoned && LEFT_BEHIND;
  switch (mark.kind) {
    case "snapshot": {
      const holds = mark.memory ? "Memory and files" : "Files only";
      const title = mark.name || (UNNAMED[mark.trigger] ?? "Snapshot");
      return words(title, clock(mark.time), holds, mark.changed && lines(mark.changed), abandoned);
    }
    case "command":
      return words(mark.text, outcome(mark), clock(mark.time), duration(mark.end - mark.time), abandoned);
    case "bucket": {
      const commands = mark.commands > 0 && counted(mark.commands, "command");
      const failures = mark.failures > 0 && `${mark.failures} failed`;
      const snapshots = mark.snapshots > 0 && counted(mark.snapshots, "snapshot");
      return words(`${clock(mark.time)} to ${clock(mark.end, mark.time)}`, snapshots, commands, failures, lines(mark));
    }
    case "traffic": {
      const hint = mark.outcome === "refused" && "Click to see why, or to allow it";
      return words(hostsOf(mark), `${counted(mark.exchanges, "request")} ${mark.outcome}`, clock(mark.time), hint);
    }
    case "usage":
      return words(`CPU ${cores(mark.cpu)} · Memory ${megabytes(mark.memory)}`, clock(mark.time));
    case "fold":
      return words(`Quiet for ${duration(mark.end - mark.time)}`, `${clock(mark.time)} to ${clock(mark.end, mark.time)}`);
    default:
      return words(mark.message, clock(mark.time));
  }
}
