// Keeps the page up with the server, and says so when it cannot.

import { learnAssets } from "./amounts.js";
import { Refusal, get } from "./api.js";
import { chainCards } from "./chains.js";
import { byId, show } from "./dom.js";
import { EventList } from "./events.js";
import { askForToken } from "./login.js";
import { MOST_PENDING, differenceCard, pendingCard } from "./money.js";
import { relayCard } from "./relays.js";
import { refreshSearch, startSearch } from "./search.js";
import { showStale, showVerdict } from "./verdict.js";
import { copyOnClick } from "./widgets.js";

const REFRESH_MILLIS = 1500;
/** A process that is frozen fails no request, so a slow one counts as a failure until it is answered. */
const OVERDUE_MILLIS = 4000;

const recent = new EventList(byId("events"));
/** When the figures on the page came. @type {?number} */
let updatedAt = null;

/** @type {(isOpen: boolean) => void} */
function showFigures(isOpen) {
  byId("figures").hidden = byId("search-form").hidden = !isOpen;
  byId("login").hidden = isOpen;
}

/** @type {() => Promise<void>} */
async function refresh() {
  /** @type {[Status, {assets: KnownAsset[]}, {notices: Notice[]}]} */
  const [status, { assets }, { notices }] = await Promise.all([
    get("v1/status"),
    get("v1/assets"),
    get("v1/notices", { pending: "true", newest_first: "true", limit: String(MOST_PENDING) }),
  ]);
  learnAssets(assets);
  await Promise.all([updatedAt === null ? recent.open({}, "No events.") : recent.refresh(), refreshSearch()]);
  updatedAt = Date.now();
  document.body.classList.remove("stale");
  showVerdict(status);
  show(byId("differences"), differenceCard(status));
  show(byId("chains"), chainCards(status));
  show(byId("relays"), relayCard(status));
  show(byId("pending"), pendingCard(notices, status.now));
  showFigures(true);
}

/** @type {(error: unknown) => void} */
function markStale(error) {
  document.body.classList.add("stale");
  showStale(error, updatedAt);
}

/** @type {() => Promise<void>} */
async function logIn() {
  showFigures(false);
  show(byId("verdict"), []);
  document.title = "chaintap";
  await askForToken();
}

/** @type {() => Promise<void>} */
async function keepRefreshing() {
  const overdue = setTimeout(() => markStale("the server does not answer"), OVERDUE_MILLIS);
  const error = await refresh().then(() => null, (thrown) => thrown);
  clearTimeout(overdue);
  const isLocked = error instanceof Refusal && error.status === 401;
  if (isLocked) await logIn();
  else if (error !== null) markStale(error);
  setTimeout(keepRefreshing, isLocked ? 0 : REFRESH_MILLIS);
}

document.addEventListener("click", copyOnClick);
startSearch();
void keepRefreshing();
