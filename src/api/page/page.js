// Everything from the server goes into the page as text nodes, never as markup.

/** @typedef {[number, number]} Span */
/** @typedef {Node | string} Content */
/** @typedef {{label: string, state: string, head: ?number, latency_ms: number, concurrency: number, calls: number,
 *   faults: number, lies: number, last_error: ?string}} Endpoint */
/** @typedef {{name: string, state: string, blocks: number, last_beat: number, follows_tip: boolean, spans: Span[],
 *   endpoints: Endpoint[]}} Member */
/** @typedef {{at: number, kind: string, detail: string}} Incident */
/** @typedef {{problem: string, cause: string, next_step: string}} Diagnosis */
/** @typedef {{chain: string, head: ?number, finalized: ?number, first_block: number, checkpoint: ?number,
 *   covered: Span[], skipped: Span[], backlog: number, blocks_per_second: number, halted: ?string, problem: ?string,
 *   failed: {block: number, last_block: number, attempts: number, error: string}[], workers: Member[],
 *   details: Diagnosis[], warnings: Diagnosis[], incidents: Incident[]}} Chain */
/** @typedef {{name: string, cursor: number, behind: number, error: ?string, assignee: ?string,
 *   details: Diagnosis[]}} Relay */
/** @typedef {{now: number, last_seq: number, chains: Chain[], exports: Chain[], relays: Relay[]}} Status */
/** @typedef {{seq: number, type: string, chain: string, block_number: number, tx_hash: ?string, asset: string,
 *   amount: string, address: string, label: ?string, memo: ?string, role: string, creditable: boolean}} ChainEvent */
/** @typedef {{chain: string, tx_hash: string, amount: string, address: string, label: ?string, replaceable: boolean,
 *   noticed_at: number}} Notice */

const REFRESH_MILLIS = 1000;
const MOST_ROWS = 20;

/** @type {Record<string, string>} */
const TONES = {
  up: "good", live: "good", confirmed: "good", healed: "good", seen: "info", stopped: "dim",
  down: "bad", lost: "bad", "set aside": "bad", reverted: "bad", failed: "bad", halted: "bad",
};

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const search = /** @type {HTMLInputElement} */ (byId("search"));
const token = /** @type {HTMLInputElement} */ (byId("token"));

/** @type {(tag: string, className: string, ...content: Content[]) => HTMLElement} */
function element(tag, className, ...content) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...content);
  return node;
}

/** @type {(value: ?number) => string} */
const number = (value) => value?.toLocaleString("en-US", { maximumFractionDigits: 0 }) ?? "–";
/** @type {(span: Span) => string} */
const range = ([first, last]) => (first === last ? number(first) : `${number(first)}–${number(last)}`);
/** @type {(text: string, tone?: string) => HTMLElement} */
const badge = (text, tone) => element("span", `badge ${tone ?? TONES[text] ?? "warn"}`, text);
/** @type {(text: ?string) => HTMLElement} */
const prose = (text) => element("span", "prose", text ?? "");

/** @type {(text: ?string) => HTMLElement} */
function code(text) {
  const short = text && text.length > 20 ? `${text.slice(0, 8)}…${text.slice(-6)}` : (text ?? "");
  return Object.assign(element("span", "code", short), { title: text ?? "" });
}

/** @type {(seconds: number) => string} */
function duration(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @type {(title: string, columns: string[], rows: Content[][]) => Content[]} */
function table(title, columns, rows) {
  if (rows.length === 0) return [];
  const head = element("tr", "", ...columns.map((name) => element("th", "", name)));
  const body = rows.slice(0, MOST_ROWS).map((row) => element("tr", "", ...row.map((cell) => element("td", "", cell))));
  const more = rows.length > MOST_ROWS ? [element("p", "dim", `and ${rows.length - MOST_ROWS} more`)] : [];
  return [...(title ? [element("h3", "", title)] : []), element("div", "scroll", element("table", "", head, ...body)), ...more];
}

/** @type {(chain: Chain) => Content[]} */
function rangeMap(chain) {
  const first = Math.min(chain.first_block, chain.covered[0]?.[0] ?? Infinity);
  const last = Math.max(chain.head ?? first, first);
  /** @type {(kind: string, label: string) => (span: Span) => HTMLElement} */
  const part = (kind, label) => (span) => {
    const node = Object.assign(element("span", kind), { title: `${range(span)}: ${label}` });
    node.style.left = `min(${(100 * (span[0] - first)) / (last + 1 - first)}%, 100% - 3px)`;
    node.style.width = `${(100 * (span[1] + 1 - span[0])) / (last + 1 - first)}%`;
    return node;
  };
  const firstOpen = Math.max((chain.finalized ?? -1) + 1, first);
  const parts = [
    ...(firstOpen <= last ? [part("tip", "not final yet")([firstOpen, last])] : []),
    ...chain.covered.map(part("held", "held")),
    ...chain.skipped.map(part("skipped", "skipped")),
    ...chain.workers.flatMap((worker) => worker.spans.map(part("working", `in work by ${worker.name}`))),
    ...chain.failed.map((failed) => part("failed", "failed")([failed.block, failed.last_block])),
  ];
  const names = { held: "held", working: "in work", waiting: "waiting", failed: "failed", skipped: "skipped", tip: "not final" };
  const keys = Object.entries(names).map(([kind, name]) => element("span", "", element("i", kind), name));
  return [element("div", "map", ...parts), element("div", "legend dim", ...keys, element("span", "", `blocks ${range([first, last])}`))];
}

/** @type {(chain: Chain) => HTMLElement} */
function figures(chain) {
  const speed = chain.blocks_per_second;
  const lag = chain.finalized === null ? null : Math.max(0, chain.finalized - (chain.checkpoint ?? chain.first_block - 1));
  const pairs = Object.entries({
    Head: number(chain.head),
    Final: number(chain.finalized),
    Checkpoint: number(chain.checkpoint),
    "Lag in blocks": number(lag),
    "Blocks a second": speed < 10 ? speed.toFixed(1) : number(speed),
    "Time left": chain.backlog === 0 ? "caught up" : speed > 0 ? duration(chain.backlog / speed) : "–",
  });
  return element("dl", "figures", ...pairs.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
}

/** @type {(found: Diagnosis) => HTMLElement} */
const alarm = (found) => element("p", "alarm", `${found.problem}: ${found.cause}. Next: ${found.next_step}.`);

/** @type {(chain: Chain, now: number) => HTMLElement} */
function chainCard(chain, now) {
  /** @type {(at: number) => string} */
  const ago = (at) => `${duration((now - at) / 1000)} ago`;
  const live = chain.workers.filter((worker) => worker.state === "live");
  const endpoints = live.flatMap((worker) => worker.endpoints.map((endpoint) => [
    live.length > 1 ? `${worker.name}: ${endpoint.label}` : endpoint.label, badge(endpoint.state), number(endpoint.head),
    `${number(endpoint.latency_ms)} ms`, ...[endpoint.concurrency, endpoint.calls, endpoint.faults, endpoint.lies].map(number),
    element("span", "dim", prose(endpoint.last_error)),
  ]));
  const workers = chain.workers.toSorted((a, b) => Number(live.includes(b)) - Number(live.includes(a))).map((worker) => [
    worker.name, badge(worker.state), number(worker.blocks), ago(worker.last_beat),
    prose([...(worker.follows_tip ? ["the tip"] : []), ...worker.spans.map(range)].join(", ")),
  ]);
  const failed = chain.failed.map((f) => [range([f.block, f.last_block]), number(f.attempts), prose(f.error)]);
  const incidents = chain.incidents.slice(0, 5).map((i) => [badge(i.kind), ago(i.at), prose(i.detail)]);
  return element("section", "card",
    element("div", "heading", element("h2", "", chain.chain), badge(chain.problem ?? "healthy", chain.problem ? "bad" : "good")),
    ...[...chain.details, ...chain.warnings].map(alarm),
    figures(chain),
    ...rangeMap(chain),
    ...table("Failed blocks", ["Block", "Tries", "Error"], failed),
    ...table("Endpoints", ["Endpoint", "State", "Head", "Latency", "At once", "Calls", "Faults", "Lies", "Last error"], endpoints),
    ...table("Workers", ["Worker", "State", "Blocks", "Last heartbeat", "Working on"], workers),
    ...table("On record", ["What", "When", "Detail"], incidents));
}

/** @type {(relays: Relay[]) => HTMLElement[]} */
function relayCard(relays) {
  const rows = relays.map((relay) => [
    relay.name, relay.error ? badge("failing", "bad") : badge(relay.assignee ? "live" : "stopped"),
    number(relay.cursor), number(relay.behind), relay.assignee ?? "", prose(relay.error),
  ]);
  const columns = ["Relay", "State", "Delivered", "Behind", "Worker", "Error"];
  const alarms = relays.flatMap((relay) => relay.details).map(alarm);
  return rows.length ? [element("section", "card", element("h2", "", "Relays"), ...alarms, ...table("", columns, rows))] : [];
}

/** @type {(path: string) => Promise<any>} */
async function get(path) {
  const secret = sessionStorage.getItem("token");
  const headers = secret ? { authorization: `Bearer ${secret}` } : undefined;
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(10_000) });
  byId("login").hidden = response.status !== 401;
  const body = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Locked" : body.error);
  return body;
}

/** Replaces a part only if it has changed, so that text in it can be selected.
 * @type {(id: string, content: Content[]) => void} */
function show(id, content) {
  const fresh = element("div", "", ...content);
  if (!byId(id).firstChild?.isEqualNode(fresh)) byId(id).replaceChildren(fresh);
}

/** @type {(error: unknown) => string} */
const cause = (error) => (error instanceof TypeError ? "The server does not answer" : /** @type {Error} */ (error).message);

/** The one rule: credit on deposit.confirmed when it is creditable.
 * @type {(event: ChainEvent) => Content} */
function credit(event) {
  if (!event.type.startsWith("deposit.")) return "";
  if (!event.creditable) return element("span", "dim", event.role === "deposit" ? "no" : `no, ${event.role}`);
  if (event.type === "deposit.confirmed") return badge("creditable", "good");
  return element("span", "dim", event.type === "deposit.seen" ? "once confirmed" : "taken back");
}

/** @type {() => Promise<void>} */
async function showEvents() {
  const wanted = search.value.trim();
  const query = new URLSearchParams({ newest_first: "true", limit: String(MOST_ROWS) });
  // A hash is 64 hex digits, or longer than any address. The API reads it in its family's own way.
  if (wanted) query.set(/^((0x)?[0-9a-f]{64}|\w{80,})$/i.test(wanted) ? "tx_hash" : "address", wanted);
  /** @type {(reply: {events: ChainEvent[]}) => Content[]} */
  const rows = ({ events }) => table("", ["Seq", "Type", "Credit", "Chain", "Block", "Address", "Label", "Amount", "Asset", "Transaction", "Memo"],
    events.map((e) => [
      number(e.seq), badge(e.type, TONES[e.type.split(".")[1]]), credit(e), e.chain, number(e.block_number), code(e.address),
      prose(e.label), element("span", "code", e.amount), code(e.asset), code(e.tx_hash), e.memo ? prose(e.memo) : "",
    ]));
  const content = await get(`v1/events?${query}`).then(rows, (error) => [element("p", "alarm", cause(error))]);
  if (wanted === search.value.trim()) show("events", content.length ? content : [element("p", "dim", "No events.")]);
}

/** @type {(now: number) => Promise<void>} */
async function showPending(now) {
  /** @type {{notices: Notice[]}} */
  const { notices } = await get(`v1/notices?pending=true&newest_first=true&limit=${MOST_ROWS}`);
  const rows = notices.map((n) => [
    badge("pending"), n.chain, code(n.address), prose(n.label), element("span", "code", n.amount), code(n.tx_hash),
    n.replaceable ? "yes" : "no", duration(now / 1000 - n.noticed_at),
  ]);
  const columns = ["State", "Chain", "Address", "Label", "Amount", "Transaction", "Replaceable", "Waiting for"];
  const caution = element("p", "dim", "These are in no block yet, and may never be. Do not credit them.");
  const card = element("section", "card", element("h2", "", "Pending payments"), caution, ...table("", columns, rows));
  show("pending", rows.length ? [card] : []);
}

/** @type {() => Promise<void>} */
async function refresh() {
  try {
    /** @type {Status} */
    const status = await get("v1/status");
    const ailing = [["chains", status.chains], ["relays", status.relays]].flatMap(([kind, all]) => {
      const count = /** @type {(Chain | Relay)[]} */ (all).filter((one) => one.details.length > 0).length;
      return count ? [`${count} of ${all.length} ${kind}`] : [];
    });
    const verdict = ailing.length ? badge(`${ailing.join(" and ")} need attention`, "bad") : badge("All well", "good");
    show("verdict", [element("span", "dim", `${number(status.last_seq)} events `), verdict]);
    show("chains", [...status.chains, ...status.exports].map((chain) => chainCard(chain, status.now)));
    show("relays", relayCard(status.relays));
    byId("log").hidden = false;
    await Promise.all([showPending(status.now), showEvents()]);
  } catch (error) {
    show("verdict", [badge(cause(error), "bad")]);
  }
  setTimeout(refresh, REFRESH_MILLIS);
}

search.addEventListener("input", showEvents);
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", token.value.trim());
});
void refresh();
