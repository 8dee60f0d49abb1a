"""The yardstick's 49 rules in the tools a user would pick instead. Prints the count of findings.

usage: peers.py {polars,pandera,pointblank,dataframely} DATA OUT_FOLDER

`polars` is an expert's one-off script: it cleans and writes findings and a cell log, with no plan
check, hash, manifest or report. The three validators only detect, and write their failures.
"""

import sys
from itertools import pairwise
from pathlib import Path

import polars as pl

ITEMS = [f"q{i}" for i in range(1, 41)]
RANGES = {"age": (18, 100), "score": (0, 100)} | dict.fromkeys(ITEMS, (1, 5))
COUNTRIES = ["DE", "FR", "BR", "US", "CN"]
RECODE = {"de": "DE", "U.S.": "US"}
EXCLUDING = ["MISSING", "STRAIGHT", "TRAP"]


def record_rules() -> dict[str, pl.Expr]:
    """Each expression is true where a record breaks the rule."""
    run = pl.sum_horizontal(
        (pl.col(a) == pl.col(b)).fill_null(False).cast(pl.UInt64) * (1 << bit)
        for bit, (a, b) in enumerate(pairwise(ITEMS))
    )
    score = pl.col("score")
    low, high = (score.quantile(q, "linear").over("school") for q in (0.25, 0.75))
    seconds = pl.col("time_total")
    broken = {
        "MISSING": pl.sum_horizontal(pl.col(ITEMS).is_null()) > 20,
        "STRAIGHT": pl.struct(bits=run).map_batches(_eleven_ones, pl.Boolean, is_elementwise=True),
        "TRAP": (pl.col("trap1") != 3).fill_null(True),
        "SPEED": (seconds < 120) | (seconds < seconds.median() / 3),
        "OUTLIER": (score < low - 3 * (high - low)) | (score > high + 3 * (high - low)),
        "PRODIGY": (pl.col("age") < 21) & (score > 95),
    }
    return {name: rule.fill_null(False) for name, rule in broken.items()}


def _eleven_ones(packed: pl.Series) -> pl.Series:
    """Twelve equal answers in a row are eleven adjacent one-bits."""
    bits = packed.struct.field("bits")
    for shift in (1, 2, 4, 3):
        bits = bits & (bits // (1 << shift))
    return bits != 0


def polars(frame: pl.DataFrame, out: Path, suffix: str) -> int:
    cells = {name: ~pl.col(name).is_between(*limits) for name, limits in RANGES.items()}
    cells["country"] = ~pl.col("country").is_in(COUNTRIES)
    broken = record_rules() | {name: rule.fill_null(False) for name, rule in cells.items()}
    masks = frame.lazy().select(**broken).collect()
    gone = masks.select(pl.any_horizontal(EXCLUDING)).to_series()
    parts = []
    for name in broken:
        rows = masks[name].arg_true()
        old = frame[name].gather(rows).cast(pl.String) if name in cells else pl.lit(None, pl.String)
        parts.append(
            pl.select(
                record_id=frame["sid"].gather(rows),
                check_id=pl.lit(name),
                old_value=old,
                excluded=gone.gather(rows),
            )
        )
    findings = pl.concat(parts)
    findings.write_parquet(out / "findings.parquet")
    findings.filter(~pl.col("excluded") | ~pl.col("check_id").is_in(list(cells))).with_columns(
        new_value=pl.col("old_value").replace_strict(RECODE, default=None)
    ).write_parquet(out / "audit.parquet")
    cleaned = (
        frame.lazy()
        .filter(~gone)
        .with_columns(
            *(pl.when(~cells[name]).then(name).alias(name) for name in RANGES),
            pl.col("country").replace(RECODE),
        )
    )
    (cleaned.sink_csv if suffix == ".csv" else cleaned.sink_parquet)(out / f"cleaned{suffix}")
    return findings.height


def pandera(frame: pl.DataFrame, out: Path, suffix: str) -> int:
    import pandera.polars as pa

    columns = {n: pa.Column(checks=pa.Check.in_range(*r), nullable=True) for n, r in RANGES.items()}
    columns["country"] = pa.Column(checks=pa.Check.isin(COUNTRIES))
    columns |= {name: pa.Column(checks=pa.Check.eq(False)) for name in record_rules()}
    try:
        pa.DataFrameSchema(columns).validate(frame.with_columns(**record_rules()), lazy=True)
    except pa.errors.SchemaErrors as errors:
        errors.failure_cases.write_parquet(out / "findings.parquet")
        return errors.failure_cases.height
    return 0


def pointblank(frame: pl.DataFrame, out: Path, suffix: str) -> int:
    import pointblank as pb

    plan = pb.Validate(frame).col_vals_in_set("country", COUNTRIES)
    for name, (low, high) in RANGES.items():
        plan = plan.col_vals_between(name, low, high, na_pass=True)
    for rule in record_rules().values():
        plan = plan.col_vals_expr(~rule)
    done = plan.interrogate(extract_limit=frame.height)
    pl.concat(rows.select("sid") for rows in done.get_data_extracts().values()).write_parquet(
        out / "findings.parquet"
    )
    return sum(done.n_failed().values())


def dataframely(frame: pl.DataFrame, out: Path, suffix: str) -> int:
    import dataframely as dy

    fields = {
        name: (dy.Float64 if name == "score" else dy.Int64)(min=low, max=high, nullable=True)
        for name, (low, high) in RANGES.items()
    }
    fields |= dict(
        sid=dy.String(),
        school=dy.String(),
        time_total=dy.Float64(),
        trap1=dy.Int64(),
        country=dy.String(check=lambda column: column.is_in(COUNTRIES)),
    )
    for name, rule in record_rules().items():
        fields[name] = dy.rule()(lambda cls, rule=rule: ~rule)
    _, failures = type(dy.Schema)("Survey", (dy.Schema,), fields).filter(frame)
    failures.write_parquet(out / "findings.parquet")
    return sum(failures.counts().values())


if __name__ == "__main__":
    peer, data, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    out.mkdir(parents=True, exist_ok=True)
    frame = pl.read_csv(data) if data.suffix == ".csv" else pl.read_parquet(data)
    print(globals()[peer](frame, out, data.suffix))
