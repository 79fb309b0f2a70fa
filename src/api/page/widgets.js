// The parts that every card is made of.

import { byId, element, keyed, withAttributes } from "./dom.js";
import { number } from "./format.js";

const TOAST_MILLIS = 2000;
const END_SHOWN = 5;

/** Its text is its key, so that a state changes even while it is selected.
 * @type {(text: string, tone: Tone) => HTMLElement} */
export const badge = (text, tone) => keyed(text, element(`span.badge.${tone}`, text));

/** That of a chain or a relay. The cause is told once, under the verdict.
 * @type {(subject: {details: Diagnosis[], warnings: Diagnosis[]}) => HTMLElement} */
export function stateBadge({ details, warnings }) {
  if (details.length > 0) return badge("failing", "bad");
  return warnings.length > 0 ? badge("warning", "warn") : badge("well", "good");
}

/** Words of a user, a node or a stranger. Marks in them cannot turn the text around them.
 * @type {(text: ?string) => Content} */
export const prose = (text) => (text ? element("bdi.prose", text) : "");

/** A second line that says more.
 * @type {(...content: Content[]) => Content} */
export const aside = (...content) => (content.some(Boolean) ? element("div.aside", ...content) : "");

/** Only the style shortens it, so whatever way it is copied gives all of it. Its end stays, since many begin alike.
 * @type {(text: ?string, what: string) => Content} */
export function copyable(text, what) {
  if (!text) return "";
  const attributes = { type: "button", "aria-label": `Copy the ${what}`, title: "Copy" };
  const button = withAttributes(element("button.copy"), attributes);
  const whole = element("code", element("span", text.slice(0, -END_SHOWN)), text.slice(-END_SHOWN));
  return element("span.copyable", withAttributes(whole, { title: text }), button);
}

/** Each word is a box, or a line could break between a flag's two dashes.
 * @type {(line: string) => HTMLElement} */
const command = (line) =>
  element("code.command", ...line.split(/( )/).map((word) => (word === " " ? word : element("span", word))));

/** Advice, in which a command stands between backticks.
 * @type {(text: string) => Content[]} */
export function advice(text) {
  return text.split(/`(chaintap [^`]+)`/).map((part, index) => (index % 2 === 1 ? command(part) : part));
}

/** @typedef {{key: string | number, cells: (Content | Content[])[]}} Row */

/** On a narrow screen each row becomes a list, for which each cell carries its column's name.
 * @type {(columns: string[], rows: Row[]) => HTMLElement} */
export function table(columns, rows) {
  /** @type {(content: Content | Content[], index: number) => HTMLElement} */
  const cell = (content, index) =>
    withAttributes(element("td", element("div", ...[content].flat())), { "data-column": columns[index] });
  const head = element("tr", ...columns.map((name) => withAttributes(element("th", name), { scope: "col" })));
  const body = rows.map(({ key, cells }) => keyed(key, element("tr", ...cells.map(cell))));
  return element("div.scroll", element("table", element("thead", head), element("tbody", ...body)));
}

/** @type {(hidden: number, where: string) => Content} */
export const andMore = (hidden, where) =>
  (hidden > 0 ? element("p.aside", `and ${number(hidden)} more, ${where}`) : "");

/** @type {(title: string, ...content: Content[]) => HTMLElement} */
export const card = (title, ...content) => element("section.card", element("h2", title), ...content);

let toastTimer = 0;

/** It copies by selecting, since the newer clipboard is not there on plain HTTP.
 * @type {(event: MouseEvent) => void} */
export function copyOnClick({ target }) {
  const text = target instanceof Element && target.closest(".copy")?.previousElementSibling;
  if (!text) return;
  getSelection()?.selectAllChildren(text);
  const isCopied = document.execCommand("copy");
  if (isCopied) getSelection()?.removeAllRanges();
  byId("toast").textContent = isCopied ? "Copied" : "It is selected; copy it as usual";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MILLIS);
}
