"""`verify`: whether the raw data and the log add up to what was delivered."""
