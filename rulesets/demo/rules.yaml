# Rules for responses.csv, a synthetic survey of 200 people.
# Actions take effect in this order, so exclusions come first.
id_var: sid

checks:
  - id: ATTENTION
    label: Failed the attention check
    type: trap_items
    traps: {attention: 3}
    action: exclude

  - id: INCOMPLETE
    label: Left most items blank
    type: missing_items
    items: ["q1:q10"]
    max_prop: 0.5
    action: exclude

  - id: STRAIGHTLINE
    label: Gave the same answer throughout
    type: straightlining
    items: ["q1:q10"]
    max_run: 10
    action: exclude

  - {id: AGE, type: range, variable: age, min: 18, max: 99, severity: fail, action: set_na}
  - {id: SCORE, type: range, variable: score, min: 0, max: 100, severity: fail, action: set_na}
  - {id: SCALE, type: range, variables: ["q*"], min: 1, max: 5, action: set_na}

  - id: COUNTRY
    type: set
    variable: country
    values: [DE, FR, NO, US]
    action: {recode: {de: DE, U.S.: US, Norway: NO}}

  # A flag is logged and changes nothing.
  - {id: SPEED, label: Finished very quickly, type: response_time, time_var: seconds, action: flag}
