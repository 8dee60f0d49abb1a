# A starting point for a Qualtrics CSV export with numeric values.
# dcc reads the three header rows by itself, and keeps them in the cleaned file.
# sample.csv is synthetic. Change the Q columns to those of your survey.
id_var: ResponseId
sensitive: [IPAddress, RecipientEmail, LocationLatitude, LocationLongitude]

steps:
  # First remove what is no response at all, so that it cannot move the median time below.
  - label: Screening
    checks:
      - id: NOT_A_RESPONSE
        label: Preview, test or spam
        type: set
        variable: Status
        values: [0, IP Address] # as a number and as choice text
        action: exclude

      - id: UNFINISHED
        label: Stopped early
        type: range
        variable: Progress
        min: 80
        action: exclude

      - id: NO_CONSENT
        type: expr
        expr: Q1 not in [1] # true of a blank too
        action: exclude

  - codebook:
      # What Qualtrics writes for "seen but unanswered", if you ask it to.
      "Q2:Q5": { missing: { -99: seen but unanswered } }
      Q2: { rename: age, type: integer }
      Duration (in seconds): { rename: seconds }

  - label: Quality
    checks:
      - { id: ATTENTION, type: trap_items, traps: { Q4: 2 }, action: exclude }
      - { id: AGE, type: range, variable: age, min: 18, max: 110, severity: fail, action: set_na }
      - { id: SCALE, type: range, variables: ["Q3_*"], min: 1, max: 5, severity: fail, action: set_na }

      # These are doubts, not proofs. `dcc review` lists them for a person to decide on.
      - { id: SPEED, type: response_time, time_var: seconds, action: flag }
      - { id: SAME_ANSWER, type: straightlining, items: ["Q3_*"], max_run: 6, action: flag }
      - { id: SAME_ADDRESS, type: unique, variables: [IPAddress], action: flag }

  # - corrections: review.xlsx

  # The cleaned file leaves these out. excluded.csv and the logs still hold raw values.
  - codebook:
      IPAddress: { drop: true }
      RecipientEmail: { drop: true }
      Location*: { drop: true }
