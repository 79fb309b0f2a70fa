// How far each relay has delivered.

import { duration, number } from "./format.js";
import { card, stateBadge, table } from "./widgets.js";

/** Nothing if there is no relay.
 * @type {(status: Status) => HTMLElement[]} */
export function relayCard({ relays, now }) {
  const rows = relays.map((relay) => ({
    key: relay.name,
    cells: [
      relay.name, stateBadge(relay), number(relay.cursor), number(relay.behind),
      relay.waiting_since === null ? "–" : duration(now - relay.waiting_since), relay.assignee ?? "none",
    ],
  }));
  const columns = ["Relay", "State", "Delivered up to", "Waiting", "Oldest has waited", "Worker"];
  return rows.length > 0 ? [card("Relays", table(columns, rows))] : [];
}
