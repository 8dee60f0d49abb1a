"""Holds every operator and function to the model, through `derive`."""

from random import Random

import pyarrow as pa
from trust.grammar import FORMS, tree_of
from trust.jobs import Job
from trust.layouts import Layout
from trust.strategies import seeds
from trust.tables import KINDS, orders

WIDE = [str(n) for n in (2**53 + 1, 2**63 - 1, 2**63 - 2, 1 - 2**63, 1234567890123456789, 7)]
MORE = {
    "big": ("integer", WIDE),
    "bigger": ("integer", WIDE),
    "paid": ("text", ["yes", "No", "TRUE", "f", None]),
    "note": ("text", ["Blue\u00a0 Door", " é 1.5 ", "05.03.2024", "31.02.2024", "x", None]),
}


def job_of(random, layout, folder):
    table = [
        record | {name: random.choice(pool) for name, (_, pool) in MORE.items()}
        for record in orders(random)
    ]
    kinds = KINDS | {name: kind for name, (kind, _) in MORE.items()}
    derived = {f"e{n}": tree_of(random, form, random.randrange(3)) for n, form in enumerate(FORMS)}
    return Job(table, kinds, [{"derive": derived}], layout, folder, as_r=random.random() < 0.5)


@seeds(6)
def test_in_text(seed, tmp_path):
    random = Random(seed)
    job = job_of(random, Layout.drawn(random, ["csv"]) if seed else Layout(), tmp_path)
    job.check(job.run(chunk_size=random.choice([None, 6])))


@seeds(3)
def test_in_typed_columns(seed, tmp_path):
    random = Random(seed)
    job = job_of(random, Layout("parquet", fractions=pa.decimal128(18, 3)), tmp_path)
    job.check(job.run(chunk_size=random.choice([None, 6])))
