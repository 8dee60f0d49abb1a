description: Hospital measures with typing errors. Keys first, then what they decide, then units.
id_var: index
steps:
  - checks:
      - {id: PROVIDER, type: dependency, variable: ProviderNumber, by: HospitalName, action: repair}
      - {id: MEASURE, type: dependency, variable: MeasureCode, by: MeasureName, action: repair}
  - checks:
      - id: OF_PROVIDER
        type: dependency
        variables: ["HospitalName:EmergencyService"]
        by: ProviderNumber
        action: repair
      - id: OF_MEASURE
        type: dependency
        variables: [Condition, MeasureName]
        by: MeasureCode
        action: repair
  - checks:
      - {id: OF_STATE, type: dependency, variable: StateAverage, by: [State, MeasureCode], action: repair}
      - id: SCORE_UNIT
        type: expr
        variable: Score
        expr: matches(value, '^\d+[^\d%]$')
        action: {set: "replace(value, '.$', '%')"}
      - id: SAMPLE_UNIT
        type: expr
        variable: Sample
        # A number, then as many characters as " patients" has.
        expr: matches(value, '^\d+\D{9}$') and not matches(value, ' patients$')
        action: {set: "replace(value, '\\D+$', ' patients')"}
