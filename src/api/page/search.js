// The search: an address's events, or a transaction's with the nodes' account of it.

import { causeOf, get } from "./api.js";
import { byId, element, inputById, show } from "./dom.js";
import { EventList } from "./events.js";
import { explained } from "./explanation.js";
import { time } from "./format.js";
import { queryOf } from "./query.js";

const TYPING_MILLIS = 400;
/** The server gives its nodes a minute and a half. */
const EXPLAIN_MILLIS = 100_000;

const found = new EventList(byId("found"));
/** @type {?Query} */
let current = null;
/** Counts the questions to the nodes, so that a late answer to an earlier one is dropped. */
let asked = 0;
let typingTimer = 0;

/** @type {(question: Record<string, string>) => Promise<void>} */
async function explain(question) {
  const own = ++asked;
  show(byId("explanation"), [element("p.aside", "Asking the nodes…")]);
  /** @type {Explanation | string} */
  const answer = await get("v1/explain", question, EXPLAIN_MILLIS).catch(causeOf);
  if (own !== asked) return;
  const hasFailed = typeof answer === "string";
  const content = hasFailed ? [element("p.bad", `It cannot be explained now: ${answer}`)] : explained(answer);
  const age = element("p.aside", `The nodes were asked at ${time(Date.now())}. Find asks them again.`);
  show(byId("explanation"), [age, ...content]);
  byId("block-form").hidden = hasFailed || answer.status !== "unknown";
}

/** @type {() => void} */
function search() {
  clearTimeout(typingTimer);
  current = queryOf(inputById("search").value);
  asked += 1;
  show(byId("explanation"), []);
  byId("block-form").hidden = true;
  byId("results").hidden = current === null;
  if (current === null) return;
  if ("tx_hash" in current) {
    byId("results-title").textContent = `Transaction ${current.tx_hash}`;
    void found.open(current, "The log has no event of it.");
    void explain(current);
  } else {
    byId("results-title").textContent = `Address ${current.address}`;
    const hint = "If a deposit is missing, search for its transaction hash to see why.";
    void found.open(current, `The log has no event of this address. ${hint}`);
  }
}

/** @type {(id: string, action: () => void) => void} */
function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/** @type {() => void} */
export function startSearch() {
  byId("search").addEventListener("input", () => {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(search, TYPING_MILLIS);
  });
  onSubmit("search-form", () => {
    search();
    byId("results").scrollIntoView({ block: "nearest" });
  });
  onSubmit("block-form", () => void explain({ ...current, block: inputById("block").value.trim() }));
}

/** A search that the server has refused already says so.
 * @type {() => Promise<void>} */
export const refreshSearch = async () => (current === null ? undefined : found.refresh().catch(() => {}));
