description: Warns of measurements far from the mean, and of a species under 10% of the rows.
checks:
  - {id: bill_length, type: score_anomaly, score_var: bill_length_mm, method: zscore, k: 3}
  - {id: bill_depth, type: score_anomaly, score_var: bill_depth_mm, method: zscore, k: 3}
  - {id: flipper_length, type: score_anomaly, score_var: flipper_length_mm, method: zscore, k: 3}
  - {id: body_mass, type: score_anomaly, score_var: body_mass_g, method: zscore, k: 3}
  - {id: smallest_species, type: metric, of: smallest_group_share, variable: species, min: 0.1}
