// The top of the page: the server's verdict with every cause and next step, or that the page is out of date.

import { Refusal, causeOf } from "./api.js";
import { byId, element, keyed, show } from "./dom.js";
import { capitalized, counted, duration, number, time } from "./format.js";
import { advice, badge } from "./widgets.js";

/** @type {Record<Verdict, {words: string, tone: Tone}>} */
const VERDICTS = {
  well: { words: "All well", tone: "good" },
  warning: { words: "Warning", tone: "warn" },
  failing: { words: "Failing", tone: "bad" },
};

/** @type {(found: Diagnosis, label: string, tone: Tone) => HTMLElement} */
function finding({ subject, problem, cause, next_step }, label, tone) {
  /** @type {(term: string, text: string) => HTMLElement[]} */
  const line = (term, text) => [element("dt", term), element("dd", ...advice(text))];
  return keyed(`${subject} ${problem}`, element("li",
    element("h3", badge(label, tone), ` ${subject}: ${problem}`),
    element("dl", ...line("Cause", capitalized(cause)), ...line("Next step", capitalized(next_step)))));
}

/** A screen reader hears only when the verdict changes, and not each refresh.
 * @type {(words: string, tone: Tone, summary: string, findings: HTMLElement[]) => void} */
function showBanner(words, tone, summary, findings) {
  const heading = element("div.heading", keyed(words, element("h2", words)), element("p", summary));
  const list = findings.length > 0 ? element("ul", ...findings) : "";
  show(byId("verdict"), [element(`section.card.verdict.${tone}`, heading, list)]);
  show(byId("announcement"), [words]);
  document.title = `${words} · chaintap`;
}

/** @type {(status: Status) => void} */
export function showVerdict({ verdict, problems, warnings, last_seq, now }) {
  const counts = [
    problems.length > 0 && counted(problems.length, "problem"),
    warnings.length > 0 && counted(warnings.length, "warning"),
    `${number(last_seq)} events`,
    `as of ${time(now)}`,
  ];
  const findings = [
    ...problems.map((found) => finding(found, "problem", "bad")),
    ...warnings.map((found) => finding(found, "warning", "warn")),
  ];
  showBanner(VERDICTS[verdict].words, VERDICTS[verdict].tone, counts.filter(Boolean).join(" · "), findings);
}

/** `updatedAt` is when the figures on the page came, if any have.
 * @type {(error: unknown, updatedAt: ?number) => void} */
export function showStale(error, updatedAt) {
  // A server that answers without a status has lost its store, and /healthz fails too.
  const isStoreAway = error instanceof Refusal && error.status >= 500;
  const found = isStoreAway
    ? { subject: "store", problem: "the store does not answer", next_step: "check the database and its disk" }
    : { subject: "chaintap", problem: "no news", next_step: "check that the process runs; this page keeps trying" };
  const age = updatedAt === null
    ? "No figures have come yet"
    : `The figures below are stale: they are from ${time(updatedAt)}, ${duration(Date.now() - updatedAt)} ago`;
  const problem = finding({ ...found, cause: causeOf(error) }, "problem", "bad");
  showBanner(isStoreAway ? "Failing" : "Out of date", "bad", age, [problem]);
}
