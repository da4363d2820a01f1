// Turns the API's timeline into marks to draw. Each has a `kind`, a `time` and perhaps an `end`, in milliseconds.
import { SECOND } from "./clock.js";
import { gapsBetween, merged } from "./scale.js";
import { counted } from "./words.js";

const FINE_BUCKET_MS = 15 * SECOND;
// The shortest stretch that folds. In a long history, folding each short wait would only be noise.
const QUIET_MS = { fine: 10 * SECOND, coarse: 150 * SECOND };
const BUSY_CORES = 0.05;
const BREATH_MS = SECOND / 2;
const PAUSES = ["paused", "idle_pause"];
const WAKES = ["resumed", "rewound"];

/** `at` keeps the server's microseconds, which stepping to the next mark needs. */
export function snapshotMark({ id, name, trigger, changed, created_at: at, memory_loads: memory }) {
  return { kind: "snapshot", id, name, trigger, changed, memory, at, time: Date.parse(at) };
}

export function commandMark(command, now) {
  const { id, background, terminal, started_at: at, exit_code: exit, timed_out: timedOut } = command;
  const running = command.ended_at === null;
  const time = Date.parse(at);
  const end = Math.max(time, running ? now : Date.parse(command.ended_at));
  const failed = Boolean(exit || timedOut);
  return { kind: "command", id, text: command.command, background, terminal, exit, timedOut, running, failed, at, time, end };
}

/** `from` and `to` keep the server's microseconds, by which the log is narrowed to it. */
const trafficMark = (mark) => ({ ...mark, kind: "traffic", time: Date.parse(mark.from), end: Date.parse(mark.to) });

function abandonedMark({ from, to }) {
  return { kind: "abandoned", time: Date.parse(from), end: Date.parse(to), message: "Left behind by a rewind or a lost node. You can still go there." };
}

function pauseStretches(events, now, paused) {
  const stretches = [];
  for (const event of events) {
    const open = stretches.length && stretches.at(-1).end === undefined;
    if (PAUSES.includes(event.type) && !open) stretches.push({ ...event, kind: "pause" });
    else if (WAKES.includes(event.type) && open) stretches.at(-1).end = event.time;
  }
  return stretches.map((pause) => ({ end: paused ? now : pause.time, ...pause }));
}

function eventMarks(replies) {
  const unique = new Map(replies.flatMap((reply) => reply.events).map((event) => [event.id, event]));
  return [...unique.values()]
    .map(({ kind, message, snapshot, details, created_at }) => ({ kind: "event", type: kind, message, id: snapshot, details, time: Date.parse(created_at) }))
    .map((mark) => (mark.type === "moved" ? { ...mark, name: `to ${mark.details.to}` } : mark))
    .sort((a, b) => a.time - b.time);
}

function bucketMarks(reply, now) {
  return reply.buckets.map((bucket) => {
    const time = Math.max(Date.parse(bucket.at), Date.parse(reply.created_at));
    return { ...bucket, time, end: Math.max(time, Math.min(Date.parse(bucket.at) + reply.bucket_seconds * SECOND, now)) };
  });
}

// A program that only keeps time is saved every minute too.
const tellsOfWork = ({ trigger, name, changed }) => trigger !== "rolling" || name || changed?.files;

function quietStretches(reply, now, until) {
  const fine = reply.bucket_seconds * SECOND <= FINE_BUCKET_MS;
  const instants = [
    ...[...reply.snapshots.filter(tellsOfWork), ...reply.events].map((each) => each.created_at),
    ...reply.commands.flatMap((each) => [each.started_at, each.ended_at ?? each.started_at]),
  ].map(Date.parse);
  const busy = instants.map((time) => [time - BREATH_MS, time + BREATH_MS]);
  busy.push(...reply.network.map(trafficMark).map(({ time, end }) => [time - BREATH_MS, end + BREATH_MS]));
  const crowded = !reply.all_snapshots || !reply.all_commands;
  for (const { time, end, cpu_max: cpu, commands, files } of bucketMarks(reply, now)) {
    if (cpu >= BUSY_CORES || (crowded && (commands || files))) busy.push([time, end]);
  }
  return gapsBetween(busy, Date.parse(reply.from), until, fine ? QUIET_MS.fine : QUIET_MS.coarse);
}

/** `whole` is the reply for all of the history, and `part` a finer one for the range in view, or the same. */
export function storyOf(whole, part, now) {
  const events = eventMarks([whole, part]);
  const abandoned = whole.abandoned.map(abandonedMark);
  const placed = (mark) => ({ ...mark, abandoned: abandoned.some(({ time, end }) => mark.time > time && mark.time <= end) });
  const buckets = bucketMarks(part, now);
  const snapshots = part.snapshots.map(snapshotMark);
  const crowds = buckets.map(({ time, end, ...counts }) => ({
    ...{ kind: "bucket", time, end },
    ...(!part.all_snapshots && { snapshots: counts.snapshots, files: counts.files, added: counts.added, removed: counts.removed }),
    ...(!part.all_commands && { commands: counts.commands, failures: counts.failed }),
  }));
  const forks = events.filter((event) => event.type === "forked").map((event) => {
    const sessions = event.details.sessions ?? [];
    const time = snapshots.find((snapshot) => snapshot.id === event.id)?.time ?? event.time;
    return { ...event, kind: "fork", time, name: sessions.length === 1 ? sessions[0].name : counted(sessions.length, "fork") };
  });
  const total = (name) => whole.buckets.reduce((sum, bucket) => sum + bucket[name], 0);
  return {
    start: Date.parse(whole.created_at),
    now,
    totals: { snapshots: total("snapshots"), commands: total("commands"), failures: total("failed") },
    events,
    abandoned,
    pauses: pauseStretches(events, now, whole.state === "paused"),
    forks: forks.map(placed),
    snapshots: snapshots.map(placed),
    commands: part.commands.map((command) => placed(commandMark(command, now))),
    buckets: crowds.map(placed),
    traffic: part.network.map(trafficMark),
    usage: buckets.filter((each) => each.cpu !== null).map(({ time, end, cpu, memory_mb }) => ({ kind: "usage", time, end, cpu, memory: memory_mb })),
    quiet: merged([...quietStretches(whole, now, now), ...(part === whole ? [] : quietStretches(part, now, Math.min(now, Date.parse(part.to))))]),
    placed,
  };
}
