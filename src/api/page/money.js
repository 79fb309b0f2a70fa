// Money that no event tells of: balances that differ from the books, and payments that are in no block yet.

import { amount } from "./amounts.js";
import { element } from "./dom.js";
import { capitalized, duration, number } from "./format.js";
import { advice, andMore, aside, card, copyable, prose, table } from "./widgets.js";

export const MOST_PENDING = 50;

/** @type {(line: Comparison) => import("./widgets.js").Row} */
function difference(line) {
  const amounts = [line.expected, line.actual, line.difference]
    .map((figure) => (figure === null ? "–" : amount({ ...line, amount: figure })));
  const words = [line.cause, line.advice].map((text) => element("div.prose", ...advice(capitalized(text ?? ""))));
  const where = [copyable(line.address, "address"), aside(`${line.chain}, block ${number(line.block)}`)];
  return { key: `${line.chain} ${line.address} ${line.asset}`, cells: [where, ...amounts, words] };
}

/** Nothing while all agree.
 * @type {(status: Status) => HTMLElement[]} */
export function differenceCard({ chains }) {
  const books = chains.filter((chain) => !chain.retired).map((chain) => chain.books);
  const rows = books.flatMap(({ differing }) => differing.map(difference));
  const total = books.reduce((sum, { differences }) => sum + differences, 0);
  const more = andMore(total - rows.length, "which chaintap reconcile lists");
  const columns = ["Address", "By the books", "On the chain", "Difference", "Cause and next step"];
  return rows.length > 0 ? [card("Balances that differ", table(columns, rows), more)] : [];
}

/** Nothing while there is none.
 * @type {(notices: Notice[], now: number) => HTMLElement[]} */
export function pendingCard(notices, now) {
  const rows = notices.map((notice) => ({
    key: notice.seq,
    cells: [
      amount(notice), [copyable(notice.address, "address"), aside(prose(notice.label))],
      [copyable(notice.tx_hash, "transaction hash"), aside(notice.chain)],
      notice.replaceable ? "yes" : "no", duration(now - 1000 * notice.noticed_at),
    ],
  }));
  const caution = aside("These are in no block yet, and may never be. Do not credit them.");
  const more = aside(rows.length === MOST_PENDING ? "These are the newest; chaintap notices --pending lists all." : "");
  const columns = ["Amount", "Address", "Transaction", "Replaceable", "Waiting for"];
  return rows.length > 0 ? [card("Pending payments", caution, table(columns, rows), more)] : [];
}
