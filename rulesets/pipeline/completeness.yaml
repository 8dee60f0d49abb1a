description: At least 90% of all cells hold a value.
checks:
  - {id: completeness, type: metric, of: completeness, min: 0.9, severity: fail}
