"""The history file's format. Every later release must open it, so a change needs a migration and a test."""

FORMAT_VERSION = 2

# Format 2 added these tables and changed nothing else.
# A span is a time in which vLLM was up, down or asleep. Between two spans, specwatch was not running.
# A snapshot is the whole report of its moment, without the rounds.
ADDED_IN_FORMAT_2 = {
    "spans": "server TEXT NOT NULL, at REAL NOT NULL, until REAL NOT NULL, state TEXT, reason TEXT",
    "snapshots": "server TEXT NOT NULL, at REAL NOT NULL, report TEXT",
}

# Times are Unix seconds. Rows are in the order that they were written, whatever the clock did.
TABLES = """
CREATE TABLE IF NOT EXISTS windows (
    server TEXT NOT NULL, at REAL NOT NULL,
    drafts INTEGER, drafted INTEGER, accepted INTEGER, accepted_by_position TEXT,
    prompt_tokens INTEGER, cached_tokens INTEGER, requests INTEGER
);
CREATE TABLE IF NOT EXISTS figures (server TEXT NOT NULL, at REAL NOT NULL, name TEXT, value REAL);
CREATE TABLE IF NOT EXISTS probes (
    server TEXT NOT NULL, at REAL NOT NULL, kind TEXT, engine TEXT,
    seconds REAL, prompt_tokens INTEGER, output_tokens INTEGER, error TEXT, transcript TEXT
);
CREATE TABLE IF NOT EXISTS verdicts (
    server TEXT NOT NULL, at REAL NOT NULL, check_id TEXT, state TEXT, verdict TEXT, transcript TEXT
);
CREATE TABLE IF NOT EXISTS starts (
    server TEXT NOT NULL, at REAL NOT NULL, started REAL, model TEXT, version TEXT, k INTEGER
);
CREATE TABLE IF NOT EXISTS baselines (
    server TEXT NOT NULL, at REAL NOT NULL, self_made INTEGER, retired INTEGER, report TEXT
);
CREATE TABLE IF NOT EXISTS state (server TEXT NOT NULL, key TEXT, value TEXT, PRIMARY KEY (server, key));
""" + "".join(
    f"CREATE TABLE IF NOT EXISTS {name} ({columns});" for name, columns in ADDED_IN_FORMAT_2.items()
)

# Per server. The bound is on rows and not on age, so that a jump of the clock cannot erase anything.
MOST_ROWS = {
    "windows": 60_000,
    "figures": 60_000,
    "probes": 40_000,
    "verdicts": 5_000,
    "starts": 2_000,
    "baselines": 50,
    "spans": 5_000,
    "snapshots": 2_000,
}
INDEXES = "".join(f"CREATE INDEX IF NOT EXISTS {table}_by_server ON {table} (server);" for table in MOST_ROWS)
