// What the page uses of the API's replies. /openapi.json has them whole.

type Content = Node | string;
type Span = [first: number, last: number];
type Verdict = "well" | "warning" | "failing";
type Tone = "good" | "warn" | "bad" | "info" | "dim";

interface Diagnosis {
  subject: string;
  problem: string;
  cause: string;
  next_step: string;
}

interface Incident {
  at: number;
  kind: string;
  detail: string;
}

interface Endpoint {
  label: string;
  state: string;
  head: number | null;
  latency_ms: number;
  concurrency: number;
  calls: number;
  faults: number;
  lies: number;
  last_error: string | null;
}

interface Member {
  name: string;
  state: "live" | "stopped" | "lost";
  blocks: number;
  last_beat: number;
  follows_tip: boolean;
  spans: Span[];
  endpoints: Endpoint[];
}

interface Comparison {
  chain: string;
  address: string;
  asset: string;
  block: number;
  expected: string | null;
  actual: string | null;
  difference: string | null;
  cause: string | null;
  advice: string | null;
}

interface Chain {
  chain: string;
  head: number | null;
  finalized: number | null;
  first_block: number;
  checkpoint: number | null;
  covered: Span[];
  skipped: Span[];
  failed: { block: number; last_block: number; attempts: number; error: string }[];
  backlog: number;
  blocks_per_second: number;
  blind_through: number | null;
  books: { last_run: { at: number; balances: number } | null; differences: number; differing: Comparison[] };
  retired: boolean;
  details: Diagnosis[];
  warnings: Diagnosis[];
  workers: Member[];
  incidents: Incident[];
}

interface Relay {
  name: string;
  cursor: number;
  behind: number;
  waiting_since: number | null;
  assignee: string | null;
  details: Diagnosis[];
  warnings: Diagnosis[];
}

interface Status {
  now: number;
  verdict: Verdict;
  problems: Diagnosis[];
  warnings: Diagnosis[];
  last_seq: number;
  pruned: number;
  chains: Chain[];
  exports: Chain[];
  relays: Relay[];
}

interface KnownAsset {
  chain: string;
  asset: string;
  symbol: string | null;
  decimals: number | null;
}

/** An amount of an asset, as events, notices and explanations all have it. */
interface Value {
  chain: string;
  asset: string;
  amount: string;
  token_id?: string | null;
}

interface ChainEvent extends Value {
  seq: number;
  type: string;
  transfer_id: string;
  block_number: number;
  timestamp: number;
  tx_hash: string | null;
  address: string;
  label: string | null;
  memo: string | null;
  role: string;
  own_funds: boolean;
  verified: boolean;
  creditable: boolean;
}

interface Notice extends Value {
  seq: number;
  tx_hash: string;
  address: string;
  label: string | null;
  replaceable: boolean;
  noticed_at: number;
}

interface Finding {
  chain: string;
  status: "mined" | "failed" | "pending" | "unanswered" | "unknown";
  block_number: number | null;
  timestamp: number | null;
  advice: string | null;
}

interface ExplainedTransfer extends Value {
  to: string | null;
  address: string | null;
  outcome: string;
  advice: string;
}

interface Explanation {
  status: Finding["status"];
  chains: Finding[];
  transfers: ExplainedTransfer[];
}

/** The filter of `/v1/events` that a search stands for. */
type Query = { tx_hash: string } | { address: string };
