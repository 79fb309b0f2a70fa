// What became of a transaction on its chain, and why each of its transfers has an event or has none.

import { amount } from "./amounts.js";
import { element } from "./dom.js";
import { capitalized, number, time } from "./format.js";
import { advice, andMore, badge, copyable, table } from "./widgets.js";

const MOST_TRANSFERS = 500;

/** @type {Record<Finding["status"], [string, Tone]>} */
const STATES = {
  mined: ["mined", "good"],
  failed: ["failed", "bad"],
  pending: ["pending", "info"],
  unanswered: ["no answer", "warn"],
  unknown: ["not found", "dim"],
};

/** @type {Record<string, [string, Tone]>} */
const OUTCOMES = {
  reported: ["reported", "good"],
  not_watched: ["address not watched", "dim"],
  watched_later: ["address watched later", "warn"],
  unlisted_asset: ["token not listed", "warn"],
  below_minimum: ["below the minimum", "warn"],
  zero: ["amount of zero", "dim"],
  failed: ["failed", "bad"],
  needs_traces: ["needs traces", "warn"],
  not_scanned: ["block not scanned", "warn"],
};

/** @type {(finding: Finding) => HTMLElement} */
function onChain({ chain, status, block_number, timestamp, advice: words }) {
  const place = timestamp === null ? "" : `, in block ${number(block_number)} at ${time(1000 * timestamp)}`;
  return element("p.finding", badge(...STATES[status]), ` on ${chain}${place}`, ...advice(words ? `: ${words}` : ""));
}

/** @type {(transfer: ExplainedTransfer, key: number) => import("./widgets.js").Row} */
const row = (transfer, key) => ({
  key,
  cells: [
    badge(...(OUTCOMES[transfer.outcome] ?? [transfer.outcome, "warn"])),
    amount(transfer),
    copyable(transfer.to, "recipient"),
    element("span.prose", ...advice(capitalized(transfer.advice))),
  ],
});

/** Where it was found, the chains that lack it are left out. Transfers of watched addresses come first.
 * @type {(explanation: Explanation) => Content[]} */
export function explained({ status, chains, transfers }) {
  const findings = chains.filter((finding) => finding.status === status).map(onChain);
  const rows = transfers.toSorted((a, b) => Number(a.address === null) - Number(b.address === null)).map(row);
  const columns = ["Outcome", "Amount", "To", "Why, and the next step"];
  const listed = rows.length > 0 ? table(columns, rows.slice(0, MOST_TRANSFERS)) : "";
  return [...findings, listed, andMore(rows.length - MOST_TRANSFERS, "which chaintap explain lists")];
}
