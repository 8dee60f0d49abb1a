name: penguin-monitor
description: Completeness and distributions of synthetic penguin measurements.
trigger: {schedule: "@every 6h"}
env: {REPORT_DIR: reports}
steps:
  - {id: load, load: penguins.csv}
  - {id: check-completeness, detect: completeness.yaml, depends: [load]}
  - {id: check-distributions, detect: distributions.yaml, depends: [load]}
  - id: report
    depends: [check-completeness, check-distributions]
    command: >-
      echo "$DCC_OUTPUT_LOAD_ROWS rows, $DCC_OUTPUT_LOAD_COMPLETENESS_PCT% complete,
      $DCC_OUTPUT_CHECK_DISTRIBUTIONS_OUTLIERS outliers" | tee "$REPORT_DIR/$DCC_RUN_ID.txt"
# To post to Slack too, add `webhook: $SLACK_WEBHOOK_URL` to the hook.
on_failure:
  command: echo "$DCC_RUN_ID failed at $DCC_FAILED_STEPS" >> "$REPORT_DIR/alerts.log"
