description: Flight times from many web sites. One spelling first, then the airline's own word.
id_var: tuple_id
steps:
  - checks:
      - id: TIME
        type: pattern
        variables: ["*_time"]
        regex: '\d\d?:\d\d [ap]\.m\.'
        action:
          set: >-
            if_else(matches(value, '(?i)\d:\d\d ?[ap]'),
                    paste0(extract(value, '(?i)(\d\d?:\d\d) ?[ap]'), ' ',
                           lower(extract(value, '(?i)\d:\d\d ?([ap])')), '.m.'),
                    NA)
  - checks:
      - id: OF_FLIGHT
        type: dependency
        variables: ["*_time"]
        by: flight
        prefer: upper(src) == substr(flight, 1, 2)
        min_share: 0
        action: repair
