// Functions of plain values.

/** Return `value`, limited to the range from `minimum` to `maximum`. */
export function clamp(value, minimum, maximum) {
  return Math.min(Math.max(value, minimum), maximum);
}

/** Return whether two JSON values have the same content, in any order of their members. */
export function isEqual(first, second) {
  if (first === second) return true;
  if (!(first instanceof Object && second instanceof Object)) return false;
  const names = Object.keys(first);
  return names.length === Object.keys(second).length
    && names.every((name) => isEqual(first[name], second[name]));
}

/** Return "1 photo" or "2 photos", for example. */
export function formatCount(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
