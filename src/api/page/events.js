// A list of events, the newest first, page by page.

import { amount, isKnown } from "./amounts.js";
import { causeOf, get } from "./api.js";
import { element, isSelected, keyed, show, withAttributes } from "./dom.js";
import { capitalized, number, time } from "./format.js";
import { aside, badge, copyable, prose, table } from "./widgets.js";

const PAGE = 20;
const COLUMNS = ["Time", "Event", "Amount", "Credit it?", "Address", "Transaction"];

/** @type {Record<string, Tone>} */
const TONES = { seen: "info", confirmed: "good", reverted: "bad", failed: "bad" };

/** @type {(event: ChainEvent) => string} */
function whyNotCreditable(event) {
  if (event.role !== "deposit") return `paid to a ${event.role} address`;
  if (!isKnown(event)) return "the token is not listed";
  return event.own_funds ? "our own money" : "search its hash to see why";
}

/** The one rule: credit on deposit.confirmed when it is creditable. `latest` is the newest event of the same deposit.
 * @type {(event: ChainEvent, latest: ChainEvent) => Content[]} */
function credit(event, latest) {
  if (!event.type.startsWith("deposit.")) return [];
  if (latest !== event) return [aside(`see event ${number(latest.seq)}`)];
  if (!event.creditable) return [badge("No", "dim"), aside(whyNotCreditable(event))];
  if (event.type === "deposit.seen") return [badge("Not yet", "info"), aside("wait until it is confirmed")];
  if (event.type === "deposit.reverted") return [badge("No", "bad"), aside("debit it if it was credited")];
  return [badge("Yes, creditable", "good"), aside(event.verified ? "" : "not proved by a hash")];
}

/** @type {(event: ChainEvent, latest: ChainEvent) => import("./widgets.js").Row} */
const row = (event, latest) => ({
  key: event.seq,
  cells: [
    [time(1000 * event.timestamp), aside(`${event.chain}, block ${number(event.block_number)}`)],
    [badge(event.type, TONES[event.type.split(".")[1]] ?? "dim"), aside(`event ${number(event.seq)}`)],
    amount(event),
    credit(event, latest),
    [copyable(event.address, "address"), aside(prose(event.label))],
    [copyable(event.tx_hash, "transaction hash"), aside(event.memo ? "memo: " : "", prose(event.memo))],
  ],
});

/** A disabled button would lose the focus, and a reader by keyboard their place.
 * @type {(action: string, words: string, isEnabled: boolean) => HTMLElement} */
const button = (action, words, isEnabled) =>
  keyed(action, withAttributes(element("button", words), { type: "button", "aria-disabled": String(!isEnabled) }));

/** Without it, an old deposit would look as if it had never been reported, and might be credited again by hand.
 * @type {(through: number) => HTMLElement} */
const prunedNote = (through) => keyed("pruned", element("p.finding", badge("pruned", "warn"),
  ` The events up to ${number(through)} are no longer kept.`,
  " A search for a transaction still says whether it was reported."));

/** @typedef {{events: ChainEvent[], hasOlder: boolean, pruned?: number}} Page */

export class EventList {
  /** The one that is shown, after all that are newer. @type {Page[]} */
  #pages = [];
  /** @type {Record<string, string>} */
  #filter = {};
  #whenEmpty = "";
  #hasNewer = false;
  #error = "";
  /** Counts what the reader has asked for, so that a late reply to an earlier wish is dropped. */
  #wish = 0;
  #isWaiting = false;
  #place;

  /** @param {HTMLElement} place */
  constructor(place) {
    this.#place = place;
    place.addEventListener("click", ({ target }) => {
      const action = target instanceof HTMLElement && target.ariaDisabled === "false" && target.dataset.key;
      if (action === "older") void this.#turnTo(this.#pages);
      if (action === "newer") void this.#turnTo(this.#pages.slice(0, -2));
    });
  }

  /** Shows the newest events that pass a filter.
   * @param {Record<string, string>} filter @param {string} whenEmpty */
  async open(filter, whenEmpty) {
    this.#filter = filter;
    this.#whenEmpty = whenEmpty;
    this.#pages = [];
    show(this.#place, []);
    await this.#turnTo([]);
  }

  /** Takes in new events, unless that would move what somebody is reading. */
  async refresh() {
    if (this.#isWaiting || this.#pages.length > 1) return;
    const wish = this.#wish;
    const newest = await this.#fetchAfter([]);
    if (wish !== this.#wish) return;
    const isHeld = this.#isInUse();
    this.#hasNewer = isHeld && newest.events[0]?.seq !== this.#pages[0]?.events[0]?.seq;
    if (!isHeld) this.#pages = [newest];
    this.#error = "";
    this.#show();
  }

  #isInUse() {
    const rows = this.#place.querySelector("tbody");
    return rows !== null && (isSelected(rows) || rows.matches(":focus-within") || rows.getBoundingClientRect().top < 0);
  }

  /** @param {Page[]} newer @returns {Promise<Page>} */
  async #fetchAfter(newer) {
    const last = newer.at(-1)?.events.at(-1);
    const filter = this.#filter;
    const cursor = last && { before: String(last.seq) };
    const query = { ...filter, newest_first: "true", limit: String(PAGE + 1), ...cursor };
    /** @type {{events: ChainEvent[], pruned?: number}} */
    const { events, pruned } = await get("v1/events", query);
    return { events: events.slice(0, PAGE), hasOlder: events.length > PAGE, pruned };
  }

  /** Shows the page that follows these. @param {Page[]} newer */
  async #turnTo(newer) {
    const wish = ++this.#wish;
    this.#isWaiting = true;
    const outcome = await this.#fetchAfter(newer).catch(causeOf);
    if (wish !== this.#wish) return;
    this.#isWaiting = false;
    if (typeof outcome === "string") this.#error = outcome;
    else [this.#pages, this.#hasNewer, this.#error] = [[...newer, outcome], false, ""];
    this.#show();
    if (this.#place.getBoundingClientRect().top < 0) this.#place.parentElement?.scrollIntoView();
  }

  #show() {
    const page = this.#pages.at(-1);
    const error = this.#error && withAttributes(element("p.bad", capitalized(this.#error)), { role: "alert" });
    const pruned = page?.pruned && !page.hasOlder ? prunedNote(page.pruned) : "";
    if (!page || (page.events.length === 0 && this.#pages.length === 1)) {
      return show(this.#place, [error || element("p.aside", this.#whenEmpty), pruned]);
    }
    /** @type {(event: ChainEvent) => string} */
    const end = (event) => `${event.transfer_id} ${event.type.split(".")[0]}`;
    const oldestFirst = this.#pages.flatMap(({ events }) => events).toReversed();
    const latest = new Map(oldestFirst.map((event) => [end(event), event]));
    const pager = withAttributes(element("nav.pager",
      button("newer", this.#hasNewer ? "Show new events" : "Newer", this.#hasNewer || this.#pages.length > 1),
      element("span.aside", `page ${this.#pages.length}${page.hasOlder ? "" : ", the last"}`),
      button("older", "Older", page.hasOlder)), { "aria-label": "Pages of events" });
    const hasPages = this.#hasNewer || this.#pages.length > 1 || page.hasOlder;
    const rows = page.events.map((event) => row(event, latest.get(end(event)) ?? event));
    show(this.#place, [hasPages ? pager : "", error, table(COLUMNS, rows), pruned]);
  }
}
