description: Craft beers. Missing codes, units, a state inside the city, and rounding.
id_var: index
checks:
  - {id: IBU, type: expr, variable: ibu, expr: "value == 'N/A'", action: set_na}
  - id: UNITS
    type: type
    variables: [ounces, abv]
    as: number
    action: {set: "round(number(extract(value, '^[\\d.]+')), 3)"}
  - id: STATE_FROM_CITY
    type: required
    variable: state
    action: {set: "extract(city, ' ([A-Z]{2})$')"}
  - id: CITY_WITH_STATE
    type: expr
    variable: city
    expr: is_missing(state) and matches(value, ' [A-Z]{2}$')
    action: {set: "replace(value, ' [A-Z]{2}$', '')"}
