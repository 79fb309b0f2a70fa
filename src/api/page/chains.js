// A card for each chain and export: its progress, and behind a fold its endpoints, workers and record.

import { element, keyed, withAttributes } from "./dom.js";
import { counted, duration, number, range } from "./format.js";
import { advice, andMore, aside, badge, prose, stateBadge, table } from "./widgets.js";

const MOST_ROWS = 10;

/** @type {Record<string, Tone>} */
const TONES = {
  up: "good", live: "good", healed: "good", stopped: "dim", down: "bad", lost: "bad", "set aside": "bad",
};
const LEGEND = {
  held: "held", working: "in work", waiting: "waiting", failed: "failed", skipped: "skipped", tip: "not final",
};

/** @type {(chain: Chain) => Member[]} */
const liveWorkers = (chain) => chain.workers.filter((worker) => worker.state === "live");

/** @type {(chain: Chain, lag: ?number) => string} */
function pace(chain, lag) {
  if (liveWorkers(chain).length === 0) return "not running";
  if (chain.backlog > 0 && chain.blocks_per_second > 0 && chain.failed.length === 0) {
    return `${duration((1000 * chain.backlog) / chain.blocks_per_second)} left`;
  }
  // With its nodes away, a chain only seems to have nothing left to read.
  return lag === 0 && chain.details.length === 0 ? "caught up" : "–";
}

/** @type {(chain: Chain) => HTMLElement} */
function figures(chain) {
  const lastRead = chain.checkpoint ?? chain.first_block - 1;
  const lag = chain.finalized === null ? null : Math.max(0, chain.finalized - lastRead);
  const speed = chain.blocks_per_second;
  const pairs = Object.entries({
    Head: number(chain.head),
    Final: number(chain.finalized),
    "Read up to": number(chain.checkpoint),
    "Blocks behind": number(lag),
    "Blocks a second": speed < 10 ? speed.toFixed(1) : number(speed),
    Progress: pace(chain, lag),
  });
  const items = pairs.map(([name, value]) => element("div", element("dt", name), element("dd", value)));
  return element("dl.figures", ...items);
}

/** @type {(chain: Chain) => Content[]} */
function rangeMap(chain) {
  const first = Math.min(chain.first_block, chain.covered[0]?.[0] ?? Infinity);
  const last = Math.max(chain.head ?? first, first);
  /** @type {(blocks: number) => number} */
  const percent = (blocks) => (100 * blocks) / (last + 1 - first);
  /** @type {(kind: keyof typeof LEGEND, spans: Span[]) => HTMLElement[]} */
  const parts = (kind, spans) => spans.map((span) => {
    const part = withAttributes(element(`span.${kind}`), { title: `${range(span)}: ${LEGEND[kind]}` });
    part.style.left = `min(${percent(span[0] - first)}%, 100% - 3px)`;
    part.style.width = `${percent(span[1] + 1 - span[0])}%`;
    return part;
  });
  const firstOpen = Math.max((chain.finalized ?? -1) + 1, first);
  const map = element("div.map",
    ...parts("tip", firstOpen <= last ? [[firstOpen, last]] : []),
    ...parts("held", chain.covered),
    ...parts("skipped", chain.skipped),
    ...parts("working", chain.workers.flatMap((worker) => worker.spans)),
    ...parts("failed", chain.failed.map((failed) => [failed.block, failed.last_block])));
  const keys = Object.entries(LEGEND).map(([kind, name]) => element("span", element(`i.${kind}`), name));
  const legend = element("div.legend", ...keys, element("span", `blocks ${range([first, last])}`));
  return [withAttributes(element("div", map, legend), { "aria-hidden": "true" })];
}

/** What makes no event until somebody acts.
 * @type {(chain: Chain) => Content[]} */
function gaps({ skipped, blind_through }) {
  const listed = skipped.slice(0, MOST_ROWS).map(range).join(", ") + (skipped.length > MOST_ROWS ? ", …" : "");
  const doubt = "payments from taproot coins may be change, and are not creditable";
  return [
    aside(skipped.length > 0 ? `Skipped by an operator, so not reported until a rescan: blocks ${listed}` : ""),
    aside(blind_through === null ? "" : `Up to block ${number(blind_through)}, ${doubt}`),
  ];
}

/** @type {(title: string, columns: string[], rows: import("./widgets.js").Row[]) => Content} */
function part(title, columns, rows) {
  if (rows.length === 0) return "";
  const more = andMore(rows.length - MOST_ROWS, "which chaintap status --json lists");
  return keyed(title, element("div", element("h3", title), table(columns, rows.slice(0, MOST_ROWS)), more));
}

/** @type {(chain: Chain) => Content} */
function endpoints(chain) {
  const live = liveWorkers(chain);
  const rows = live.flatMap((worker) => worker.endpoints.map(({ label, state, head, latency_ms, ...endpoint }) => ({
    key: `${worker.name} ${label}`,
    cells: [
      [label, aside(live.length > 1 ? worker.name : "")],
      badge(state, TONES[state] ?? "warn"), number(head), `${number(latency_ms)} ms`,
      ...[endpoint.concurrency, endpoint.calls, endpoint.faults, endpoint.lies].map(number),
      aside(prose(endpoint.last_error)),
    ],
  })));
  const columns = ["Endpoint", "State", "Head", "Latency", "At once", "Calls", "Faults", "Lies", "Last error"];
  return part("Endpoints", columns, rows);
}

/** @type {(chain: Chain, now: number) => Content} */
function workers(chain, now) {
  const live = liveWorkers(chain);
  const rows = [...live, ...chain.workers.filter((worker) => !live.includes(worker))].map((worker) => ({
    key: worker.name,
    cells: [
      worker.name, badge(worker.state, TONES[worker.state]), number(worker.blocks),
      `${duration(now - worker.last_beat)} ago`,
      prose([...(worker.follows_tip ? ["the tip"] : []), ...worker.spans.map(range)].join(", ")),
    ],
  }));
  return part("Workers", ["Worker", "State", "Blocks", "Last heartbeat", "Working on"], rows);
}

/** @type {(chain: Chain, now: number) => HTMLElement} */
function fold(chain, now) {
  const all = liveWorkers(chain).flatMap((worker) => worker.endpoints);
  const { last_run } = chain.books;
  const up = all.filter((endpoint) => TONES[endpoint.state] !== "bad");
  const summary = [
    `${number(up.length)} of ${counted(all.length, "endpoint")} up`,
    counted(liveWorkers(chain).length, "worker"),
    last_run && `${counted(last_run.balances, "balance")} compared ${duration(now - last_run.at)} ago`,
  ];
  const record = chain.incidents.map(({ at, kind, detail }) => ({
    key: `${at} ${kind}`,
    cells: [badge(kind, TONES[kind] ?? "dim"), `${duration(now - at)} ago`, element("span.prose", ...advice(detail))],
  }));
  return element("details", element("summary", summary.filter(Boolean).join(" · ")),
    endpoints(chain), workers(chain, now), part("On record", ["What", "When", "Detail"], record));
}

/** @type {(chain: Chain, state: HTMLElement, now: number) => HTMLElement} */
function chainCard(chain, state, now) {
  const failed = chain.failed.map(({ block, last_block, attempts, error }) => ({
    key: block,
    cells: [range([block, last_block]), number(attempts), prose(error)],
  }));
  return keyed(chain.chain, element("section.card",
    element("div.heading", element("h2", chain.chain), state),
    figures(chain), ...rangeMap(chain), ...gaps(chain),
    part("Failed blocks", ["Block", "Tries", "Error"], failed),
    fold(chain, now)));
}

/** Retired chains and exports come last, and have no part in the verdict.
 * @type {(status: Status) => HTMLElement[]} */
export const chainCards = ({ chains, exports, now }) => [
  ...chains.filter((chain) => !chain.retired).map((chain) => chainCard(chain, stateBadge(chain), now)),
  ...chains.filter((chain) => chain.retired).map((chain) => chainCard(chain, badge("retired", "dim"), now)),
  ...exports.map((job) => chainCard(job, badge("export", "dim"), now)),
];
