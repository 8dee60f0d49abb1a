"""Write the yardstick: a seeded survey of ROWS x 47 columns and its 49 rules.

usage: make_survey.py ROWS FOLDER [SEED]   ->   FOLDER/survey.{csv,parquet,yaml}
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq
import yaml

ITEMS = [f"q{i}" for i in range(1, 41)]
BLOCK = 1_000_000


def respondents(first: int, n: int, rng: np.random.Generator) -> pa.Table:
    def some(share: float) -> np.ndarray:
        return rng.random(n) < share

    serial = pa.array(first + rng.permutation(n)).cast(pa.string())
    countries = pa.array(["DE", "FR", "BR", "US", "CN", "de", "U.S."])
    seconds = np.where(some(0.01), rng.uniform(10, 150, n), rng.normal(600, 120, n).clip(220))
    columns = {
        "sid": pc.binary_join_element_wise("S", pc.utf8_lpad(serial, 9, "0"), ""),
        "school": pa.array([f"SCH{i:03d}" for i in range(200)]).take(rng.integers(0, 200, n)),
        "country": countries.take(rng.choice(7, n, p=[0.198] * 5 + [0.005] * 2)),
        "age": np.where(some(0.005), -99, rng.integers(18, 90, n)),
        "time_total": seconds.round(1),
        "trap1": np.where(some(0.01), 1, 3),
        "score": np.where(some(0.01), 150, rng.normal(65, 12, n).clip(0, 100).round(1)),
    }
    straight, dropped_out = some(0.01), some(0.01)
    for position, item in enumerate(ITEMS):
        answers = np.where(some(0.0005), 9, np.where(straight, 3, rng.integers(1, 6, n)))
        columns[item] = pa.array(answers, mask=some(0.02) | (dropped_out & (position >= 10)))
    return pa.table(columns)


def rules() -> list[dict[str, object]]:
    def within(name: str, low: int, high: int) -> dict[str, object]:
        return dict(
            id=name.upper(), type="range", variable=name, min=low, max=high, action="set_na"
        )

    return [
        dict(id="MISSING", type="missing_items", items=list(ITEMS), max_prop=0.5, action="exclude"),
        dict(id="STRAIGHT", type="straightlining", items=list(ITEMS), max_run=12, action="exclude"),
        dict(id="TRAP", type="trap_items", traps={"trap1": 3}, action="exclude"),
        within("age", 18, 100),
        within("score", 0, 100),
        *(within(item, 1, 5) for item in ITEMS),
        dict(
            id="COUNTRY",
            type="set",
            variable="country",
            values=["DE", "FR", "BR", "US", "CN"],
            action={"recode": {"de": "DE", "U.S.": "US"}},
        ),
        dict(
            id="SPEED", type="response_time", time_var="time_total", min_seconds=120, action="flag"
        ),
        dict(
            id="OUTLIER",
            type="score_anomaly",
            score_var="score",
            group_vars=["school"],
            k=3,
            action="flag",
        ),
        dict(id="PRODIGY", type="expr", expr="age < 21 & score > 95", action="flag"),
    ]


def main(rows: int, folder: Path, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    schema = respondents(0, 1, rng).schema
    plain = csv.WriteOptions(quoting_style="none", quoting_header="none")
    with (
        csv.CSVWriter(folder / "survey.csv", schema, write_options=plain) as text,
        pq.ParquetWriter(folder / "survey.parquet", schema) as columnar,
    ):
        for first in range(0, rows, BLOCK):
            block = respondents(first, min(BLOCK, rows - first), rng)
            text.write_table(block)
            columnar.write_table(block, row_group_size=131_072)
    ruleset = {"id_var": "sid", "checks": rules()}
    (folder / "survey.yaml").write_text(
        yaml.safe_dump(ruleset, sort_keys=False, default_flow_style=None)
    )


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 1)
