# A starting point for a table of orders. sample.csv and products.csv are synthetic.
id_var: order
sensitive: [email]
read:
  missing: [N/A, "-"]
  date_format: "%d/%m/%Y"

steps:
  # Mend spellings first, so that the later checks compare like with like.
  - label: Spelling
    checks:
      - { id: EXPORTED_TWICE, type: unique, action: exclude } # equal in every column
      - { id: PRODUCT_CASE, type: expr, variable: product, expr: value != upper(value), action: { set: upper(value) } }
      - id: CURRENCY_SIGN
        type: expr
        variable: price
        expr: matches(value, "[$€£]")
        action: { set: 'trim(replace(value, "[$€£]", ""))' }

  - codebook:
      ordered: { type: date } # rewritten as 2024-03-01
      shipped: { type: date }
      quantity: { type: integer }
      price: { type: number }
      postcode: { type: text } # keeps its leading zeros

  - label: Content
    checks:
      - { id: REQUIRED, type: required, variables: [product, quantity, ordered], severity: fail, action: flag }
      - { id: PRODUCT, type: lookup, variable: product, table: products.csv, key: product, severity: fail, action: flag }
      - { id: LIST_PRICE, type: lookup, variable: price, table: products.csv, key: product, column: price, action: flag }
      - { id: EMAIL, type: pattern, variable: email, regex: '[^@\s]+@[^@\s]+\.[^@\s]+', action: flag }
      - { id: QUANTITY, type: range, variable: quantity, min: 1, max: 500, action: flag }
      - { id: SHIPPED_EARLY, type: expr, variable: shipped, expr: shipped < ordered, action: flag }

      # The town that most orders of a postcode give is taken for the right one.
      - { id: TOWN, type: dependency, variable: town, by: [postcode], action: repair }

      # A delivery this short is more likely cut off than real. Raise it to suit yours.
      - { id: ROWS, type: metric, of: row_count, min: 5, severity: fail, action: flag }

  # - corrections: review.xlsx

  - derive:
      amount: round(quantity * price, 2)
      days_to_ship: date(shipped) - date(ordered)
