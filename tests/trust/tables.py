"""A table of orders, with the values that are easy to get wrong."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

from trust.layouts import CODE
from trust.oracle.expressions import cell

KINDS = {
    "id": "text",
    "qty": "integer",
    "rent": "integer",
    "score": "integer",
    "price": "decimal",
    "total": "decimal",
    "dose": "decimal",
    "day": "date",
    "born": "date",
    "start": "time",
    "end": "time",
    "sent": "zoned",
    "version": "text",
    "zip": "text",
}
# One value in each column of codes shows that it holds no numbers.
VERSIONS = ["3.9rc1", "3.1", "3.10", "1.250", "1.2.10"]
ZIPS = ["00501", "501", "80331", "01067"]
PRICES = ["0.10", "19.99", "4.35", "2.50", "8.35", "999.95", "1234.50", "-0.70"]
DOSES = ["1.015", "1.250", "8.345", "2.500", "12.125"]


def column(name):
    """The leaf of an expression that reads a column as what it holds."""
    kinds = {"integer": "number", "decimal": "number", "text": "text"}
    return cell(name, kinds.get(KINDS[name], "date"))


def orders(random, size=10):
    """Some tables have only days up to 12, small prices, or one offset from UTC."""
    last_day = random.choice([12, *[28] * 7])
    prices = random.choice([PRICES, PRICES[:5]])
    offsets = random.choice([[60], [-300], [0, 60, 330, -300]])

    def day(years, months):
        return date(random.choice(years), random.choice(months), random.randint(1, last_day))

    def time():
        seconds = random.choice([0, 1800, 33000, 33780, 86399, random.randrange(86400)])
        return datetime.fromisoformat(str(day([2024], [3]))) + timedelta(seconds=seconds)

    def record(row):
        qty, price, start = random.choice([1, 2, 3, 7, 100]), random.choice(prices), time()
        zone = timezone(timedelta(minutes=random.choice(offsets)))
        values = {
            "qty": qty,
            "rent": random.choice([950, 1200, 2350, 15, 48000, 1250000]),
            "score": random.choice([1, 2, 5, 9, CODE]),
            "price": price,
            "total": Decimal(price) * qty + random.choice([0, 0, Decimal("0.01")]),
            "dose": random.choice(DOSES),
            "day": day([2024], [2, 3, 3, 4]),
            "born": day([1931, 1950, 1975, 1999, 2004], range(1, 13)),
            "start": start,
            "end": start + timedelta(seconds=random.choice([0, 60, 780, 4321])),
            "sent": time().replace(tzinfo=zone).isoformat(),
            "version": random.choice(VERSIONS) if row > 1 else VERSIONS[0],
            "zip": random.choice(ZIPS) if row > 1 else ZIPS[0],
        }
        blank = random.sample(list(values), random.choice([0, 1, 2])) if row > 2 else ()
        return {"id": f"R{row}"} | {n: None if n in blank else str(v) for n, v in values.items()}

    return [record(row) for row in range(1, size + 1)]


def some_columns(random, table):
    """The table with all its columns or only a few, which leave less evidence of its formats."""
    names = list(KINDS)[1:]
    chosen = {"id", *random.sample(names, random.choice([2, 4, len(names), len(names)]))}
    kinds = {name: kind for name, kind in KINDS.items() if name in chosen}
    return [{name: record[name] for name in kinds} for record in table], kinds
