// Shows every <time> in the reader's own zone and language.
const format = (options) => new Intl.DateTimeFormat(undefined, options);
const TODAY = format({ timeStyle: "medium" });
const THIS_YEAR = format({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const EARLIER = format({ dateStyle: "medium" });
const FULL = format({ dateStyle: "full", timeStyle: "long" });

function short(date) {
  const now = new Date();
  if (date.toDateString() === now.toDateString()) return TODAY.format(date);
  return (date.getFullYear() === now.getFullYear() ? THIS_YEAR : EARLIER).format(date);
}

export function localiseTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const date = new Date(time.dateTime);
    time.textContent = short(date);
    time.title = FULL.format(date);
  }
  // An <option> can hold no <time>.
  for (const option of root.querySelectorAll("option[data-time]")) {
    option.dataset.label ??= option.textContent;
    option.textContent = `${option.dataset.label} · ${short(new Date(option.dataset.time))}`;
  }
}
