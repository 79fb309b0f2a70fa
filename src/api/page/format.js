// Numbers and times as text.

/** @type {(value: ?number) => string} */
export const number = (value) => value?.toLocaleString("en-US", { maximumFractionDigits: 0 }) ?? "–";

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(span: Span) => string} */
export const range = ([first, last]) => (first === last ? number(first) : `${number(first)}–${number(last)}`);

/** @type {(millis: number) => string} */
export function duration(millis) {
  const seconds = Math.max(0, millis / 1000);
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** In UTC, as explorers and logs have it. A chain may give a time that is no date.
 * @type {(millis: number) => string} */
export const time = (millis) => new Date(millis).toJSON()?.replace("T", " ").replace(/\.\d+Z/, " UTC") ?? "–";

/** `digits` count the smallest unit, and may have a sign. No digit is lost, as it would be in a float.
 * @type {(digits: string, decimals: number) => string} */
export function wholeUnits(digits, decimals) {
  const sign = digits.startsWith("-") ? "-" : "";
  const padded = digits.replace(/^[-+]/, "").padStart(decimals + 1, "0");
  const point = padded.length - decimals;
  const fraction = padded.slice(point).replace(/0+$/, "");
  return `${sign}${padded.slice(0, point)}${fraction && "."}${fraction}`;
}

/** @type {(text: string) => string} */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
