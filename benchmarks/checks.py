"""Each of the further checks, and the actions `repair` and `set`, beside a plain Polars version.

Both read the same CSV file, in this process. For a check, both give the rows that they found, with
their values, and must agree on them. For an action, both write the cleaned file and a log of the
changes, and the cleaned files must be the same.

Polars runs twice. With `read_csv` it looks at every field, as dcc does to refuse a ragged record.
With `scan_csv` it skips the columns that it does not need.
"""

import os
import shutil
import sys

# As the dcc command does; for both contestants, which bring their own threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import polars as pl
from harness import ROOT, arguments, call, race, show

sys.path.insert(0, str(ROOT))
import dcc
from dcc.checks.indices import chi_square_quantile

SCALES = [[f"{scale}{n}" for n in range(1, 6)] for scale in "abcd"]
ITEMS = [item for scale in SCALES for item in scale]
ZIPS = 5_000
MAIL = r"[^@ ]+@[^@ ]+\.[a-z]+"
col = pl.col


def generate(rows, folder):
    """Customers who answered four scales, with about one fault of each kind in a hundred."""
    rng = np.random.default_rng(1)

    def some(share=0.01):
        return pl.Series(rng.random(rows) < share)

    serial, zips = np.arange(rows), rng.integers(0, ZIPS, rows)
    columns = {
        "id": np.where(some(), rng.integers(0, rows, rows), serial),
        "zip": zips,
        "town": np.where(some(), rng.integers(0, ZIPS, rows), zips),
        "joined": np.datetime64("2020-01-01") + rng.integers(0, 2000, rows),
        "amount": rng.normal(60, 15, rows).round(2),
    }
    careless = some(0.02)
    for scale in SCALES:
        trait = rng.normal(size=rows)
        for place, item in enumerate(scale):
            answers = 3 + (-1 if place == 3 else 1) * trait + rng.normal(0, 0.5, rows)
            answers = np.where(careless, rng.integers(1, 6, rows), answers.round().clip(1, 5))
            columns[item] = pl.Series(answers.astype(np.int8)).set(some(), None)
    columns["qty"] = rng.integers(1, 20, rows)
    columns["total"] = (columns["amount"] * columns["qty"] + 0.01 * some().to_numpy()).round(2)
    frame = pl.DataFrame(columns).with_columns(
        id=pl.format("C{}", "id"),
        zip=pl.format("Z{}", "zip"),
        town=pl.format("Town {}", "town"),
        joined=pl.when(some()).then(pl.lit("2021-02-30")).otherwise(col("joined").cast(str)),
        mail=pl.when(~some()).then(
            pl.format(
                "user{}{}example.org",
                "id",
                pl.when(some()).then(pl.lit(" ")).otherwise(pl.lit("@")),
            )
        ),
    )
    folder.mkdir(parents=True, exist_ok=True)
    towns = {"zip": [f"Z{n}" for n in range(ZIPS)], "town": [f"Town {n}" for n in range(ZIPS)]}
    pl.DataFrame(towns).write_csv(folder / "towns.csv")
    frame.with_columns(pl.all().gather(np.where(some(0.002), 0, serial))).write_csv(
        folder / "draft"
    )
    (folder / "draft").rename(folder / "customers.csv")


def where(condition, *shown):
    return lambda frame: frame.filter(condition).select("row", *shown).collect()


def row_correlation(left, right, least):
    """Adds the column r to a frame."""

    def add(frame):
        both = [x.is_not_null() & y.is_not_null() for x, y in zip(left, right, strict=True)]
        xs, ys = (
            [pl.when(b).then(v.cast(float)) for b, v in zip(both, side, strict=True)]
            for side in (left, right)
        )
        frame = frame.with_columns(
            **{f"x_{n}": x for n, x in enumerate(xs)}, **{f"y_{n}": y for n, y in enumerate(ys)}
        )
        xs, ys = ([col(f"{side}_{n}") for n in range(len(left))] for side in "xy")
        count, total = pl.sum_horizontal(x.is_not_null() for x in xs), pl.sum_horizontal

        def spread(one, other):
            products = total(a * b for a, b in zip(one, other, strict=True))
            return count * products - total(one) * total(other)

        own_x, own_y = spread(xs, xs), spread(ys, ys)
        defined = (count >= least) & (own_x > 1e-9) & (own_y > 1e-9)
        return frame.with_columns(r=pl.when(defined).then(spread(xs, ys) / (own_x * own_y).sqrt()))

    return add


def even_odd(frame):
    keyed = [[6 - col(item) if item[1] == "4" else col(item) for item in scale] for scale in SCALES]
    halves = ([pl.mean_horizontal(scale[start::2]) for scale in keyed] for start in (0, 1))
    return where(2 * col("r") < 0.301 * (1 + col("r")), "r")(row_correlation(*halves, 2)(frame))


def paired(sign, condition):
    def find(frame):
        frame = frame.select("row", *ITEMS).collect().lazy()
        pairs = [(a, b) for n, a in enumerate(ITEMS) for b in ITEMS[:n]]
        r = frame.select(pl.corr(a, b).alias(a + b) for a, b in pairs).collect().row(0)
        chosen = [
            (col(a), col(b)) for (a, b), one in zip(pairs, r, strict=True) if sign * one > 0.6
        ]
        return where(condition, "r")(row_correlation(*zip(*chosen, strict=True), 3)(frame))

    return find


def mahalanobis(frame):
    """Polars reads, and NumPy does the matrix algebra."""
    answers = frame.select(ITEMS).collect().to_numpy()
    given = (~np.isnan(answers)).astype(float)
    offsets = np.nan_to_num(answers - np.nanmean(answers, axis=0))
    counts, sums = given.T @ given, offsets.T @ given
    covariance = (offsets.T @ offsets - sums * sums.T / counts) / (counts - 1)
    distances = ((offsets @ np.linalg.inv(covariance)) * offsets).sum(axis=1)
    frame = pl.LazyFrame({"distance": distances}).with_row_index("row", 1)
    return where(col("distance") > chi_square_quantile(0.99, len(ITEMS)), "distance")(frame)


def with_winner(frame):
    votes = frame.drop_nulls("town").group_by("zip", "town").len()
    winners = votes.filter(2 * col("len") > col("len").sum().over("zip"))
    return frame.join(winners.rename({"town": "new"}), on="zip", how="left", maintain_order="left")


def checks(folder):
    """By name: the rules, of which the last counts, and the Polars version."""
    towns, differs = (
        folder / "towns.csv",
        col("new").is_not_null() & col("town").ne_missing(col("new")),
    )
    count, total = pl.sum_horizontal(col(ITEMS).is_not_null()), pl.sum_horizontal(ITEMS)
    irv = ((pl.sum_horizontal(col(ITEMS) ** 2) - total**2 / count) / (count - 1)).sqrt()
    bad_mail, no_date = (
        ~col("mail").str.contains(f"^{MAIL}$"),
        col("joined").str.to_date("%Y-%m-%d", strict=False).is_null(),
    )
    pattern = dict(type="pattern", variable="mail", regex=MAIL)
    date = {"type": "type", "variable": "joined", "as": "date"}

    def lookup(frame):
        joined = frame.join(pl.scan_csv(towns).rename({"town": "new"}), on="zip", how="left")
        return where(col("new").is_null() | differs, "town", "new")(joined)

    def figure(expression):
        return lambda frame: frame.select(value=expression).collect()

    return {
        "required": ([dict(type="required", variable="mail")], where(col("mail").is_null())),
        "pattern": ([pattern], where(bad_mail, "mail")),
        "type": ([date], where(no_date, "joined")),
        "unique, one column": (
            [dict(type="unique", variable="id")],
            where(~col("id").is_first_distinct(), "id"),
        ),
        "unique, all columns": (
            [dict(type="unique")],
            where(~pl.struct(pl.exclude("row")).is_first_distinct()),
        ),
        "lookup": (
            [dict(type="lookup", variable="town", table=towns, key="zip", column="town")],
            lookup,
        ),
        "dependency": (
            [dict(type="dependency", variable="town", by="zip")],
            lambda frame: where(differs, "town", "new", "len")(
                with_winner(frame.select("row", "zip", "town").collect().lazy())
            ),
        ),
        "combined": (
            [pattern, date, dict(type="combined", checks=["C0", "C1"], at_least=2)],
            lambda frame: where(col("A") & col("B"))(
                frame.with_columns(A=bad_mail, B=no_date)
                .filter(col("A") | col("B"))
                .select("row", "mail", "joined", "A", "B")
                .collect()
                .lazy()
            ),
        ),
        "expr, money": (
            [dict(type="expr", expr="total != amount * qty")],
            where((col("total") - col("amount") * col("qty")).abs() > 0.005, "total", "amount"),
        ),
        "metric, mean": (
            [dict(type="metric", of="mean", variable="amount", max=1)],
            figure(col("amount").mean()),
        ),
        "metric, distinct count": (
            [dict(type="metric", of="distinct_count", variable="id", max=1)],
            figure(col("id").n_unique()),
        ),
        "irv": ([dict(type="irv", items=ITEMS, min=0.501)], where(irv < 0.501)),
        "even_odd": (
            [dict(type="even_odd", scales=SCALES, reverse="*4", response_range=[1, 5], min=0.301)],
            even_odd,
        ),
        "synonyms": ([dict(type="synonyms", items=ITEMS, min=0.001)], paired(1, col("r") < 0.001)),
        "antonyms": ([dict(type="antonyms", items=ITEMS, max=0.001)], paired(-1, col("r") > 0.001)),
        "mahalanobis": ([dict(type="mahalanobis", items=ITEMS)], mahalanobis),
    }


def ruleset(rules):
    return dcc.rules({"checks": [{"id": f"C{n}", **rule} for n, rule in enumerate(rules)]})


def race_with(ours, theirs, repeats):
    contestants = {
        "dcc": call(ours),
        "read": call(theirs, pl.read_csv),
        "scan": call(theirs, pl.scan_csv),
    }
    return [timing.seconds for timing in race(contestants, repeats).values()]


def race_check(path, rules, version, repeats):
    def ours():
        found = dcc.detect(path, ruleset(rules))
        return found, found.table

    def theirs(read=pl.scan_csv):
        return version(read(path, row_index_name="row", row_index_offset=1).lazy())

    (found, table), expected = ours(), theirs()
    if "value" in expected.columns:
        agree = np.isclose(found.detections[0].fitted[0].value, expected.item(), rtol=1e-12)
    else:
        rows = pl.from_arrow(table).filter(check_id=f"C{len(rules) - 1}")["row"]
        agree = rows.to_list() == sorted(expected["row"])
    return agree, race_with(ours, theirs, repeats)


ACTIONS = {
    "repair": (
        dict(type="dependency", variable="town", by="zip", action="repair"),
        lambda frame: with_winner(frame).drop("len"),
    ),
    "set": (
        dict(
            type="pattern", variable="mail", regex=MAIL, action={"set": "replace(value, ' ', '@')"}
        ),
        lambda frame: frame.with_columns(
            new=pl.when(~col("mail").str.contains(f"^{MAIL}$")).then(
                col("mail").str.replace_all(" ", "@")
            )
        ),
    ),
}


def race_action(path, rule, version, repeats):
    run, cleaned, name = path.with_name("run"), path.with_name("cleaned.csv"), rule["variable"]

    def ours():
        shutil.rmtree(run, ignore_errors=True)
        dcc.run(path, ruleset([rule]), run)

    def theirs(read):
        frame = version(read(path, infer_schema=False).lazy().with_row_index("row", 1)).collect()
        changes = frame.filter(col("new") != col(name)).select("row", name, "new")
        changes.write_parquet(path.with_name("changes.parquet"))
        frame.with_columns(pl.coalesce("new", name).alias(name)).drop("row", "new").write_csv(
            cleaned
        )

    times = race_with(ours, theirs, repeats)
    return (run / "cleaned.csv").read_bytes() == cleaned.read_bytes(), times


def main():
    parser = arguments(__doc__)
    parser.set_defaults(repeats=3)
    parser.add_argument("only", nargs="*", help="the checks or actions to time; by default all")
    options = parser.parse_args()
    path = options.work / f"checks-{options.rows}" / "customers.csv"
    if not path.exists():
        generate(options.rows, path.parent)
    rows = []
    for runner, cases in ((race_check, checks(path.parent)), (race_action, ACTIONS)):
        for name, case in cases.items():
            if options.only and name.partition(",")[0] not in options.only:
                continue
            agree, times = runner(path, *case, options.repeats)
            if not agree:
                raise SystemExit(f"{name}: dcc and Polars disagree")
            ratios = (f"{times[0] / theirs:.1f}" for theirs in times[1:])
            rows.append([name, *(f"{seconds:.2f} s" for seconds in times), *ratios])
    header = ["Check or action", "dcc", "Polars, read", "Polars, scan", "dcc / read", "dcc / scan"]
    show("checks", header, rows, options.publish)


if __name__ == "__main__":
    main()
