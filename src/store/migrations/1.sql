-- Times are Unix milliseconds by the database's clock, but for events.timestamp, which is the block's, in seconds.

CREATE TABLE chaintap_format (version BIGINT NOT NULL);
INSERT INTO chaintap_format VALUES (0);

-- Each row is also a lock: 'seq' orders commits, 'import' orders changes of the watch list.
CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT);
INSERT INTO counters VALUES ('store', NULL), ('seq', 0), ('watch', 0), ('import', 0), ('since', NULL);

-- A scan is named after its chain. The names of exports and relays hold a slash.
CREATE TABLE jobs (
    name TEXT PRIMARY KEY,
    family TEXT NOT NULL DEFAULT '',
    chain_id TEXT NOT NULL DEFAULT '',
    genesis TEXT,
    id_scheme TEXT NOT NULL DEFAULT '',
    in_order BOOLEAN NOT NULL DEFAULT FALSE,
    first_block BIGINT NOT NULL DEFAULT 0,
    -- Every block from first_block to the one before this is held, skipped or in the backlog.
    next_block BIGINT NOT NULL DEFAULT 0,
    head BIGINT,
    finalized BIGINT,
    head_moved_at BIGINT,
    progressed_at BIGINT,
    block_millis BIGINT NOT NULL DEFAULT 0,
    seeded_version BIGINT NOT NULL DEFAULT 0,
    halted TEXT
);

-- Spans of blocks that are still to be read, and standing posts: the tip of a scan, or a relay.
CREATE TABLE backlog (
    id {serial},
    job TEXT NOT NULL,
    purpose TEXT NOT NULL,
    first_block BIGINT NOT NULL,
    last_block BIGINT NOT NULL,
    assignee TEXT,
    assigned_at BIGINT,
    renewed_at BIGINT,
    token BIGINT NOT NULL DEFAULT 0,
    reassignments BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0,
    error TEXT,
    failed_by TEXT,
    next_try BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX backlog_by_block ON backlog (job, first_block);
CREATE INDEX backlog_by_assignee ON backlog (job, assignee) WHERE assignee IS NOT NULL;

CREATE TABLE workers (
    job TEXT NOT NULL,
    name TEXT NOT NULL,
    host TEXT NOT NULL,
    pid BIGINT NOT NULL,
    settings TEXT NOT NULL,
    lease_millis BIGINT NOT NULL,
    beat_at BIGINT NOT NULL,
    stopped BOOLEAN NOT NULL DEFAULT FALSE,
    -- What it can take over.
    takes_post BOOLEAN NOT NULL DEFAULT FALSE,
    lowest_block BIGINT NOT NULL DEFAULT 1,
    highest_block BIGINT NOT NULL DEFAULT 0,
    blocks BIGINT NOT NULL DEFAULT 0,
    report TEXT NOT NULL DEFAULT '{}',
    PRIMARY KEY (job, name)
);

CREATE TABLE coverage (
    job TEXT NOT NULL,
    first_block BIGINT NOT NULL,
    last_block BIGINT NOT NULL,
    first_parent TEXT,
    last_hash TEXT,
    PRIMARY KEY (job, first_block)
);

CREATE TABLE skipped (job TEXT NOT NULL, first_block BIGINT NOT NULL, last_block BIGINT NOT NULL);

-- The blocks of the tip, and the latest final ones.
CREATE TABLE hashes (
    chain TEXT NOT NULL,
    block_number BIGINT NOT NULL,
    hash TEXT NOT NULL,
    is_final BOOLEAN NOT NULL,
    PRIMARY KEY (chain, block_number)
) {clustered};

CREATE TABLE events (
    seq BIGINT PRIMARY KEY,
    id TEXT NOT NULL,
    type TEXT NOT NULL,
    transfer_id TEXT NOT NULL,
    chain TEXT NOT NULL,
    block_number BIGINT NOT NULL,
    block_hash TEXT NOT NULL,
    timestamp BIGINT NOT NULL,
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
    verified BOOLEAN NOT NULL
);
CREATE INDEX events_by_address ON events (address, seq);
CREATE INDEX events_by_transaction ON events (tx_hash);

-- The state of each deposit and withdrawal. seq is that of its latest event.
CREATE TABLE settlements (
    transfer_id TEXT NOT NULL,
    direction TEXT NOT NULL,
    chain TEXT NOT NULL,
    block_number BIGINT NOT NULL,
    state TEXT NOT NULL,
    matures_at BIGINT,
    seq BIGINT NOT NULL,
    PRIMARY KEY (transfer_id, direction)
) {clustered};
CREATE INDEX settlements_seen ON settlements (chain, block_number) WHERE state = 'seen';
CREATE INDEX settlements_maturing ON settlements (chain, matures_at) WHERE state = 'maturing';

CREATE TABLE coins (
    chain TEXT NOT NULL,
    id {bytes} NOT NULL,
    owner_key {bytes} NOT NULL,
    owner TEXT NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (chain, id)
) {clustered};

-- An empty chain means every chain. An address with memos also has a row with the empty memo.
-- One key can be an address on several coins. A removed address keeps its row, so that what was seen of it is still settled.
CREATE TABLE watch (
    key {bytes} NOT NULL,
    memo TEXT NOT NULL,
    chain TEXT NOT NULL,
    address TEXT NOT NULL,
    label TEXT,
    has_memos BOOLEAN NOT NULL,
    removed BOOLEAN NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (key, memo, chain, address)
) {clustered};
CREATE INDEX watch_by_version ON watch (version, key, chain) WHERE memo = '';

CREATE TABLE relays (name TEXT PRIMARY KEY, delivered BIGINT NOT NULL, moved_at BIGINT NOT NULL, error TEXT);

CREATE TABLE incidents (id {serial}, job TEXT NOT NULL, at BIGINT NOT NULL, kind TEXT NOT NULL, detail TEXT NOT NULL);
CREATE INDEX incidents_by_job ON incidents (job, kind, id);

-- The dataset tables that have been created.
CREATE TABLE datasets (name TEXT PRIMARY KEY);
