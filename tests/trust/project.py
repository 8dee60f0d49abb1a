"""A small project whose rules hold every kind of step, and a monitored dataset."""

from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq

import dcc

TIMESTAMP = datetime(2026, 5, 1, 23, 30, tzinfo=UTC)
FILES = {
    "responses.csv": """\
sid,form,age,country,zip,visit,minutes,a1,a2,b1,b2,note
S01,A,34,DE,04050,2026-03-29,12.50,A,AC,,,Größe
S02,B,340,de,10115,2026-03-30,9.25,,,C,A,"two
lines"
S03,A,-99,NO,00501,2026-10-25,14,B,A,,,İstanbul
S04,B,51,US,94103,2026-04-01,0.5,,,"A,C",B,
S05,A,29,US,94103,2031-01-01,11.75,A,C,,,"say ""hi"\""
S06,B,45,FR,75001,2026-04-02,13,,,AC,A,
S07,A,62,DE,04050,2026-04-03,95,A,AC,,,中文
S08,B,19,US,04050,2026-04-04,10,,,B,A,
""",
    "decisions.csv": """\
record_id,variable,old_value,decision,new_value,reason,author
S05,age,29,correct,39,checked against the paper form,data manager
S06,,,exclude,,withdrew consent,data manager
""",
    "forms.csv": "form,source,master,is_anchor\nA,a1,m1,1\nA,a2,m2,0\nB,b2,m1,1\nB,b1,m2,0\n",
    "key.csv": "item,key,type,points,partial\nm1,A,single,1,false\nm2,AC,multiple,2,true\n",
    "rules.yaml": """\
id_var: sid
steps:
  - codebook:
      age: {missing: {"-99": refused}, label: Age in years}
      minutes: {rename: duration}
  - corrections: decisions.csv
  - checks:
      - {id: FAST, type: response_time, time_var: duration, min_seconds: 1, action: exclude}
      - {id: AGE, type: range, variable: age, min: 18, max: 99, action: set_na}
      - {id: VISIT, type: range, variable: visit, max: 2026-12-31, action: flag}
      - id: COUNTRY
        type: set
        variable: country
        values: [DE, NO, US]
        action: {recode: {de: DE}}
      - {id: SLOW, type: score_anomaly, score_var: duration, action: {set: "pmin(value, 60)"}}
      - {id: TWICE, type: unique, variables: [zip]}
  - map_forms: forms.csv
    form_var: form
  - score: key.csv
  - derive: {pace: duration / 3, shout: upper(note)}
""",
}
MONITOR = {
    "config/dqcheckr.yml": "snapshot_db: history.sqlite\nreport_output_dir: reports\n",
    "config/visits.yml": "dataset_name: visits\ncurrent_file: visits.csv\nkey_columns: id\n",
    "visits.csv": "id,site,score\n1,north,10\n2,south,12\n3,north,14\n",
}


def write_files(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(text.encode())


def make_project(folder, formats=("csv", "parquet")):
    """Writes the files, and cleans `responses.FORMAT` into `run-FORMAT` for each format."""
    write_files(folder, FILES)
    pq.write_table(dcc.read(folder / "responses.csv").table, folder / "responses.parquet")
    for name in formats:
        data, out = folder / f"responses.{name}", folder / f"run-{name}"
        dcc.run(data, folder / "rules.yaml", out, timestamp=TIMESTAMP)
    return folder


def contents(folder):
    """Every file below a folder, with its bytes."""
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
