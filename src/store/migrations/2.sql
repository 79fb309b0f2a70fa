-- The words in braces are those in which the databases differ.

-- Null stands for 'deposit', and lets a row for every chain show through a row for one.
ALTER TABLE watch ADD COLUMN role TEXT;

ALTER TABLE events ADD COLUMN role TEXT NOT NULL DEFAULT 'deposit';
ALTER TABLE events ADD COLUMN creditable BOOLEAN NOT NULL DEFAULT FALSE;

-- Eight bytes for each event before the latest, by which an event that occurs again gets another id.
ALTER TABLE settlements ADD COLUMN superseded {bytes};

-- No worker of format 1 is running. One that was only frozen finds its work gone, and cannot append an event without
-- the row that is deleted here.
UPDATE workers SET stopped = TRUE;
UPDATE backlog SET assignee = NULL, assigned_at = NULL, renewed_at = NULL, token = token + 1, next_try = 0;
DELETE FROM counters WHERE name = 'store';

-- The addresses whose past is asked for, which are all that spans of the purpose 'history' report. An empty chain
-- stands for one that has not been scanned yet.
CREATE TABLE history (
    chain TEXT NOT NULL,
    key {bytes} NOT NULL,
    memo TEXT NOT NULL,
    address TEXT NOT NULL,
    since {integer} NOT NULL,
    PRIMARY KEY (chain, key, memo, address)
) {clustered};
INSERT INTO history SELECT DISTINCT '', key, '', address, value FROM watch, counters
    WHERE name = 'since' AND value IS NOT NULL AND memo = '' AND NOT removed;
DELETE FROM counters WHERE name = 'since';

-- When the head first moved after the final height last did, and how long that may last.
ALTER TABLE jobs ADD COLUMN unfinalized_since {integer};
ALTER TABLE jobs ADD COLUMN stall_millis {integer} NOT NULL DEFAULT 3600000;

-- When the events up to each seq were committed, which tells how long a relay's oldest has waited.
CREATE TABLE commits (last_seq {integer} PRIMARY KEY, at {integer} NOT NULL);
INSERT INTO commits SELECT value, (SELECT COALESCE(MAX(beat_at), 0) FROM workers) FROM counters
    WHERE name = 'seq' AND value > 0;

-- Format 1 did not record which of a chain's coins were seeded.
ALTER TABLE coins ADD COLUMN verified BOOLEAN NOT NULL DEFAULT TRUE;
UPDATE coins SET verified = FALSE WHERE chain IN (SELECT name FROM jobs WHERE seeded_version > 0);

-- For telling the user that an address which is removed can come back from the file, and later that it has.
ALTER TABLE jobs ADD COLUMN watch_file TEXT;
CREATE INDEX watch_removed ON watch (chain) WHERE removed;

-- The token of the lease under which the receiver said that it wants no more events.
ALTER TABLE relays ADD COLUMN stopped_token {integer};

-- The rules under which a chain's final blocks were read. Null while they have shown none but Ethereum's.
ALTER TABLE jobs ADD COLUMN dialect TEXT;

-- Up to this block, coins may have been spent that seeding could not find and whose inputs show no owner.
ALTER TABLE jobs ADD COLUMN blind_through {integer};
-- The address had never been paid when it was added, so seeding need not search for it.
ALTER TABLE watch ADD COLUMN unused BOOLEAN NOT NULL DEFAULT FALSE;

-- Searches of the log. Times are in no order there, so they are indexed within zones of it.
CREATE INDEX events_by_chain ON events (chain, seq);
CREATE INDEX events_by_asset ON events (asset, seq);
CREATE INDEX events_by_type ON events (type, seq);
CREATE INDEX events_by_time ON events ((seq / 16384), timestamp, seq);

-- The assets file of each chain's latest scan. A token that has left it stays, with no version, for its statements.
-- From the watch list's version listed_version on, commits have had it on their list.
CREATE TABLE assets (
    chain TEXT NOT NULL,
    asset TEXT NOT NULL,
    symbol TEXT,
    decimals {integer},
    minimum TEXT NOT NULL,
    listed_version {integer},
    PRIMARY KEY (chain, asset)
);

ALTER TABLE events ADD COLUMN tx_fee {amount};
ALTER TABLE events ADD COLUMN nonce {integer};
ALTER TABLE events ADD COLUMN log_index {integer};

-- The net change of a watched address's balance of a listed asset in one final block, as a signed decimal number.
-- The part that traces show has a row of its own.
CREATE TABLE movements (
    chain TEXT NOT NULL,
    key {bytes} NOT NULL,
    asset TEXT NOT NULL,
    block_number {integer} NOT NULL,
    traced BOOLEAN NOT NULL,
    amount TEXT NOT NULL,
    PRIMARY KEY (chain, key, asset, block_number, traced)
) {clustered};

-- The blocks whose movements are kept: those of every address and asset that this version of the list had.
CREATE TABLE booked (
    chain TEXT NOT NULL,
    first_block {integer} NOT NULL,
    last_block {integer} NOT NULL,
    version {integer} NOT NULL,
    PRIMARY KEY (chain, first_block)
) {clustered};
ALTER TABLE watch ADD COLUMN added_version {integer} NOT NULL DEFAULT 0;

-- The final blocks that made and spent a coin, as far as they are booked.
ALTER TABLE coins ADD COLUMN created_at {integer};
ALTER TABLE coins ADD COLUMN spent_at {integer};
CREATE INDEX coins_spent ON coins (chain, owner_key, spent_at) WHERE spent_at IS NOT NULL;

-- Whether the chain's latest scan has read traces. Null until a scan has recorded that and its assets.
ALTER TABLE jobs ADD COLUMN reads_traces BOOLEAN;

-- The balance from which the next reconciliation counts. It goes back, run by run, to a reading at block `since`.
CREATE TABLE openings (
    chain TEXT NOT NULL,
    key {bytes} NOT NULL,
    asset TEXT NOT NULL,
    block_number {integer} NOT NULL,
    amount TEXT NOT NULL,
    since {integer} NOT NULL,
    PRIMARY KEY (chain, key, asset)
) {clustered};

-- The balances that differed when they were last compared, each with its line as JSON.
CREATE TABLE differences (
    chain TEXT NOT NULL,
    key {bytes} NOT NULL,
    asset TEXT NOT NULL,
    opening_block {integer} NOT NULL,
    block_number {integer} NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (chain, key, asset)
);

-- Each chain's latest run over all of its balances.
CREATE TABLE reconciliations (
    chain TEXT PRIMARY KEY,
    at {integer} NOT NULL,
    balances {integer} NOT NULL,
    unknown {integer} NOT NULL,
    error TEXT
);

-- Each branch of a wallet on each chain. An empty chain stands for those that are still to be scanned. The counts from
-- gap on are those of `watch::Window` and `watch::Usage`.
CREATE TABLE branches (
    id {bytes} NOT NULL,
    chain TEXT NOT NULL,
    wallet TEXT NOT NULL,
    is_change BOOLEAN NOT NULL,
    label TEXT,
    role TEXT,
    -- Its addresses are reported from this block on.
    since {integer},
    unused BOOLEAN NOT NULL,
    removed BOOLEAN NOT NULL,
    gap {integer} NOT NULL,
    watched {integer} NOT NULL,
    derived {integer} NOT NULL,
    checked {integer} NOT NULL,
    used {integer} NOT NULL,
    paid {integer} NOT NULL,
    -- The lowest address beyond the window that is known to have been paid.
    stray {integer},
    PRIMARY KEY (id, chain)
) {clustered};
CREATE INDEX branches_by_chain ON branches (chain, stray);

-- A derived address takes its label and role from its branch, unless it has its own. One beyond the window counts as
-- removed: it is matched and booked, but makes no event.
ALTER TABLE watch ADD COLUMN branch {bytes};
ALTER TABLE watch ADD COLUMN position {integer};
ALTER TABLE watch ADD COLUMN derivation TEXT;
-- The first block that is known to have used it, or the one after the head when it was handed out.
ALTER TABLE watch ADD COLUMN used_at {integer};
CREATE INDEX watch_by_branch ON watch (branch, position, chain) WHERE branch IS NOT NULL;
ALTER TABLE events ADD COLUMN derivation TEXT;

-- The log of notices, each whole as JSON. The counter 'notice' is to it what 'seq' is to events.
CREATE TABLE notices (
    seq {integer} PRIMARY KEY,
    id TEXT NOT NULL,
    type TEXT NOT NULL,
    chain TEXT NOT NULL,
    address TEXT NOT NULL,
    tx_hash TEXT,
    at {integer} NOT NULL,
    notice TEXT NOT NULL
);
CREATE INDEX notices_by_address ON notices (address, seq);
CREATE INDEX notices_by_transaction ON notices (tx_hash);
CREATE INDEX notices_by_time ON notices (at);
INSERT INTO counters VALUES ('notice', 0);

-- The deposits that have been noticed in a mempool, and are neither mined nor dropped. seq is that of the notice.
CREATE TABLE pending (
    transfer_id TEXT PRIMARY KEY,
    chain TEXT NOT NULL,
    tx_hash TEXT NOT NULL,
    -- The ids of what its transaction spends, in hex, with spaces between them.
    spends TEXT NOT NULL,
    -- The lowest block that could have it.
    first_block {integer} NOT NULL,
    deposit TEXT NOT NULL,
    seq {integer} NOT NULL
);
CREATE INDEX pending_by_transaction ON pending (chain, tx_hash);

-- The most confirmations that a notice has told of since the latest event.
ALTER TABLE settlements ADD COLUMN depth {integer} NOT NULL DEFAULT 0;

-- The declaration of the ABI's event that a table holds, and the contracts to which a chain's rows were last kept.
ALTER TABLE datasets ADD COLUMN event TEXT;
ALTER TABLE jobs ADD COLUMN contracts TEXT NOT NULL DEFAULT '';

-- The type of each column of a dataset, which SQLite's own table does not tell: it has amounts and times as text.
CREATE TABLE dataset_columns (dataset TEXT NOT NULL, name TEXT NOT NULL, type TEXT NOT NULL, PRIMARY KEY (dataset, name));

-- The log has lost its events up to this seq. The row is also the lock of pruning.
INSERT INTO counters VALUES ('pruned', 0);
-- The pruned events that a later one may have to repeat, and the last one, for a cursor's id.
CREATE TABLE retained (
    seq {integer} PRIMARY KEY,
    id TEXT NOT NULL,
    type TEXT NOT NULL,
    transfer_id TEXT NOT NULL,
    chain TEXT NOT NULL,
    block_number {integer} NOT NULL,
    block_hash TEXT NOT NULL,
    timestamp {integer} NOT NULL,
    tx_hash TEXT,
    kind TEXT NOT NULL,
    asset TEXT NOT NULL,
    "from" TEXT,
    "to" TEXT,
    amount {amount} NOT NULL,
    token_id {amount},
    address TEXT NOT NULL,
    label TEXT,
    memo TEXT,
    own_funds BOOLEAN NOT NULL,
    verified BOOLEAN NOT NULL,
    role TEXT NOT NULL,
    creditable BOOLEAN NOT NULL,
    tx_fee {amount},
    nonce {integer},
    log_index {integer},
    derivation TEXT
);

-- The block to which a halted chain can be rewound, if it is known.
ALTER TABLE jobs ADD COLUMN last_common_block {integer};
-- Health leaves the chain out until it is scanned again.
ALTER TABLE jobs ADD COLUMN retired BOOLEAN NOT NULL DEFAULT FALSE;
-- The summary of the list of assets that every worker must go by.
ALTER TABLE jobs ADD COLUMN assets TEXT;

-- What a process says beside its jobs, such as that a chain has not started. It has a row only while there is any.
CREATE TABLE processes (
    name TEXT PRIMARY KEY,
    host TEXT NOT NULL,
    pid {integer} NOT NULL,
    heard_until {integer} NOT NULL,
    report TEXT NOT NULL
);
