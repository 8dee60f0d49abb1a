"""`threads=1` starts no thread, whatever the job."""

import threading

import pytest

import dcc

ONE = {"threads": 1, "chunk_size": 50}
DATA = "responses.csv"
MONITOR = f"dataset_name: d\ncurrent_file: {DATA}\nprevious_file: {DATA}\n"
JOBS = {
    "run": lambda: dcc.run(DATA, "rules.yaml", "new", **ONE),
    "convert": lambda: dcc.run(DATA, "rules.yaml", "new", out_format="parquet", **ONE),
    "detect": lambda: dcc.detect(DATA, "rules.yaml", **ONE),
    "execute": lambda: dcc.execute(DATA, dcc.detect(DATA, "rules.yaml", **ONE), threads=1),
    "verify": lambda: dcc.verify("run", **ONE),
    "rerun": lambda: dcc.rerun("run", **ONE),
    "diff": lambda: dcc.diff("run", "run", **ONE),
    "diff in memory": lambda: dcc.diff("run", dcc.derive(DATA, {"y": "1"}, **ONE), **ONE),
    "codebook": lambda: dcc.codebook(DATA, {"age": {"missing": {-99: "refused"}}}, **ONE),
    "corrections": lambda: dcc.corrections(DATA, "sheet.csv", id_var="sid", **ONE),
    "derive": lambda: dcc.derive(DATA, {"centred": "q1 - mean(q1)"}, **ONE),
    "map_forms": lambda: dcc.map_forms(DATA, "map.csv", "school", **ONE),
    "score": lambda: dcc.score(DATA, "key.csv", **ONE),
    "init": lambda: dcc.init(DATA, None, **ONE),
    "monitor": lambda: dcc.monitor.run_check("d", **ONE),
}


@pytest.mark.parametrize("job", JOBS)
def test_no_thread_is_started(job, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dcc.runtime.workers.available_cores", lambda: 4)
    dcc.demo(".")
    write("record_id,variable,old_value,decision,new_value\nS001,age,39,correct,40\n", "sheet.csv")
    write("form,source,master\nSouth,q1,m\nEast,q2,m\n", "map.csv")
    write("item,key\nq1,3\n", "key.csv")
    write("snapshot_db: history.sqlite\n", "config/dqcheckr.yml")
    write(MONITOR + "clean: rules.yaml\n", "config/d.yml")
    started, start = [], threading.Thread.start

    def noting(thread):
        started.append(thread.name)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", noting)
    repr(JOBS[job]())
    assert started == []
