// The address's #fragment holds what the server needn't know: which terminal shows, and the timeline's range.
const parameters = () => new URLSearchParams(location.hash.slice(1));

export const readFragment = (name) => parameters().get(name);

/** Null removes it. The others stay, and the browser's history gains no entry. */
export function writeFragment(name, value) {
  const all = parameters();
  if (value === null) all.delete(name);
  else all.set(name, value);
  history.replaceState(null, "", location.pathname + location.search + (all.size ? `#${all}` : ""));
}
