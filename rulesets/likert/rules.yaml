# A starting point for a questionnaire of two five-point scales, a1 to a5 and b1 to b5.
# sample.csv is synthetic.
id_var: id

steps:
  - codebook:
      "a1:b5":
        missing: { 8: does not know, 9: refused }
        value_labels: { 1: Strongly disagree, 3: Neither, 5: Strongly agree }
      employed: { recode: { "yes": 1, "no": 0 } }

  - checks:
      - { id: SCALE, type: set, variables: ["a1:b5"], values: [1, 2, 3, 4, 5], severity: fail, action: set_na }

  # Judge response styles before reversing any item, as the respondent saw them.
  - checks:
      # The b items are about work, so their blanks do not count against people without any.
      - id: NO_JOB
        type: skip_logic
        when: { variable: employed, equals: 0 }
        then_not_required: ["b1:b5"]

      - { id: INCOMPLETE, type: missing_items, items: ["a1:b5"], max_prop: 0.5, action: exclude }
      - { id: ATTENTION, type: trap_items, traps: { attention: 4 }, action: flag }
      - { id: SAME_ANSWER, type: straightlining, items: ["a1:b5"], max_run: 8, action: flag }
      - { id: SPEED, type: response_time, time_var: seconds, action: flag }

      # One sign of carelessness may be chance; two seldom are.
      - id: CARELESS
        type: combined
        checks: [ATTENTION, SAME_ANSWER, SPEED]
        at_least: 2
        action: exclude

  # a2 and b4 are worded in reverse. A scale with a missing item gets no score.
  - derive:
      a2_reversed: 6 - a2
      b4_reversed: 6 - b4
      scale_a: (a1 + a2_reversed + a3 + a4 + a5) / 5
      scale_b: (b1 + b2 + b3 + b4_reversed + b5) / 5

  # Adds a1_missing and so on, which say why a cell is blank.
  - missing_reasons: [a1, b1]
