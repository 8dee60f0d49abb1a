CREATE TABLE snapshots (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    dataset_name TEXT NOT NULL,
    run_timestamp TEXT NOT NULL,
    file_name TEXT NOT NULL,
    file_sha256 TEXT NOT NULL,
    row_count INTEGER,
    col_count INTEGER,
    check_pass_count INTEGER NOT NULL,
    check_warn_count INTEGER NOT NULL,
    check_fail_count INTEGER NOT NULL,
    check_info_count INTEGER NOT NULL,
    overall_status TEXT NOT NULL,
    new_cols_vs_previous TEXT,
    missing_cols_vs_previous TEXT,
    new_cols_vs_schema TEXT,
    missing_cols_vs_schema TEXT,
    type_changed_cols_vs_previous TEXT,
    comparison_mode TEXT NOT NULL,
    render_status TEXT NOT NULL,
    report_file TEXT,
    clean_folder TEXT
);
CREATE INDEX snapshots_by_dataset ON snapshots (dataset_name, id);

CREATE TABLE column_snapshots (
    snapshot_id INTEGER NOT NULL REFERENCES snapshots ON DELETE CASCADE,
    column_name TEXT NOT NULL,
    dq_check TEXT NOT NULL,
    value,
    threshold,
    severity_on_breach TEXT
);
CREATE INDEX column_snapshots_by_snapshot ON column_snapshots (snapshot_id);

CREATE TABLE distributions (
    snapshot_id INTEGER NOT NULL REFERENCES snapshots ON DELETE CASCADE,
    column_name TEXT NOT NULL,
    summary TEXT NOT NULL
);
CREATE INDEX distributions_by_snapshot ON distributions (snapshot_id);

CREATE TABLE results (
    snapshot_id INTEGER NOT NULL REFERENCES snapshots ON DELETE CASCADE,
    check_id TEXT NOT NULL,
    check_name TEXT NOT NULL,
    "column" TEXT,
    status TEXT NOT NULL,
    observed TEXT,
    threshold TEXT,
    message TEXT
);
CREATE INDEX results_by_snapshot ON results (snapshot_id);

CREATE TABLE repairs (
    snapshot_id INTEGER NOT NULL REFERENCES snapshots ON DELETE CASCADE,
    check_id TEXT NOT NULL,
    findings INTEGER NOT NULL,
    repaired INTEGER NOT NULL,
    repair_rate REAL NOT NULL
);
CREATE INDEX repairs_by_snapshot ON repairs (snapshot_id);

CREATE TABLE pipeline_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    pipeline TEXT NOT NULL,
    run_id TEXT NOT NULL,
    started TEXT NOT NULL,
    cause TEXT NOT NULL,
    file_sha256 TEXT NOT NULL,
    status TEXT NOT NULL,
    seconds REAL,
    "rows" INTEGER,
    completeness_pct REAL,
    outliers INTEGER,
    hook_error TEXT,
    UNIQUE (pipeline, run_id)
);

CREATE TABLE pipeline_steps (
    run INTEGER NOT NULL REFERENCES pipeline_runs ON DELETE CASCADE,
    step TEXT NOT NULL,
    status TEXT NOT NULL,
    seconds REAL,
    attempts INTEGER NOT NULL,
    error TEXT,
    outputs TEXT NOT NULL,
    UNIQUE (run, step)
);

CREATE TABLE pipeline_marks (
    pipeline TEXT NOT NULL,
    subject TEXT NOT NULL,
    mark TEXT NOT NULL,
    UNIQUE (pipeline, subject)
);
