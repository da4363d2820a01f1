// Times and durations in the reader's own zone, and where the axis has its ticks.
export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const STEPS = [
  ...[100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 28, 364].map((count) => count * DAY),
];
const TICK_PX = 96;

const format = (options) => new Intl.DateTimeFormat(undefined, options);
const MINUTES = { hour: "numeric", minute: "2-digit" };
const DATE = format({ month: "short", day: "numeric" });
const TO_MINUTE = format(MINUTES);
const TO_SECOND = format({ ...MINUTES, second: "2-digit" });
const TO_TENTH = format({ ...MINUTES, second: "2-digit", fractionalSecondDigits: 1 });

const sameDay = (one, other) => new Date(one).toDateString() === new Date(other).toDateString();

/** With its date, unless that is the date of `beside`. */
export function clock(time, beside = Date.now()) {
  return (sameDay(time, beside) ? "" : `${DATE.format(time)}, `) + TO_SECOND.format(time);
}

export function duration(ms) {
  if (ms < SECOND) return `${Math.round(ms)} ms`;
  if (ms < 90 * SECOND) return `${Number((ms / SECOND).toFixed(ms < 10 * SECOND ? 1 : 0))} s`;
  if (ms < 90 * MINUTE) return `${Math.round(ms / MINUTE)} min`;
  if (ms < 2 * DAY) return `${Math.round(ms / HOUR)} h`;
  return `${Math.round(ms / DAY)} days`;
}

/** The round local times in a stretch. One too short to hold any gets its start. */
function roundTimes([start, end], step) {
  const offset = (time) => new Date(time).getTimezoneOffset() * MINUTE;
  const times = [];
  for (let local = Math.ceil((start - offset(start)) / step) * step; local + offset(start) <= end; local += step) {
    times.push({ time: local + offset(local + offset(start)), midnight: local % DAY === 0 });
  }
  return times.length ? times : [{ time: start }];
}

/** `{time, label}` outside the folds. The first of each day but today names its date. */
export function ticks(scale) {
  const step = STEPS.find((each) => each / scale.rate >= TICK_PX) ?? STEPS.at(-1);
  const style = step >= MINUTE ? TO_MINUTE : step >= SECOND ? TO_SECOND : TO_TENTH;
  const found = [];
  for (const { time, midnight } of scale.unfolded().flatMap((stretch) => roundTimes(stretch, step))) {
    if (found.length && scale.x(time) - scale.x(found.at(-1).time) < TICK_PX * 0.9) continue;
    const date = sameDay(time, found.at(-1)?.time ?? Date.now()) ? "" : `${DATE.format(time)}, `;
    found.push({ time, label: midnight ? DATE.format(time) : date + style.format(time) });
  }
  return found;
}
