"""Times `dcc monitor run` against `dcc run` on the yardstick survey."""

import json
import shutil

import yaml
from harness import DCC, arguments, process, race, show, yardstick


def configure(folder, survey, ranges):
    """Writes two datasets: `alone`, and `compared`, which has a previous delivery too."""
    keys = {
        "current_file": str(survey),
        "key_columns": ["sid"],
        "column_rules": {
            check["variable"]: {"min_value": check["min"], "max_value": check["max"]}
            for check in ranges
        },
    }
    files = {
        "dqcheckr": {
            "snapshot_db": str(folder / "history.sqlite"),
            "report_output_dir": str(folder / "reports"),
        },
        "alone": {"dataset_name": "alone", **keys},
        "compared": {"dataset_name": "compared", "previous_file": str(survey), **keys},
    }
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / f"{name}.yml").write_text(yaml.safe_dump(content))


def main():
    options = arguments(__doc__).parse_args()
    data, folder = yardstick(options.rows, options.work), options.work / "monitor"
    survey, rules, out = data / "survey.csv", data / "survey.yaml", folder / "run"
    ranges = [c for c in yaml.safe_load(rules.read_text())["checks"] if c["type"] == "range"]
    configure(folder, survey, ranges)

    def monitor(name):
        return process(*DCC, "monitor", "run", name, "--config", folder, "--json")

    timings = race(
        {
            "`dcc run`": process(
                *DCC, "run", survey, "--rules", rules, "--out", out, "--json", fresh=out
            ),
            "`dcc monitor run`": monitor("alone"),
            "`dcc monitor run`, with a previous file of the same size": monitor("compared"),
        },
        options.repeats,
    )
    cleaning, *monitoring = timings.values()
    found = sum(
        c["findings"] for c in json.loads(cleaning.output)["checks"] if c["type"] == "range"
    )
    for timing in monitoring:
        results = json.loads(timing.output)["results"]
        outside = sum(int(r["observed"]) for r in results if r["check_id"] == "QC-10")
        if outside != found:
            raise SystemExit(f"the monitor found {outside} values out of range, not {found}")
    rows = [
        [name, f"{t.seconds:.2f}", f"{t.seconds / cleaning.seconds:.2f}", f"{t.megabytes:.0f}"]
        for name, t in timings.items()
    ]
    show("monitor", ["Command", "Seconds", "Relative", "Peak MB"], rows, options.publish)


if __name__ == "__main__":
    main()
