"""The HTML report of a run. `page` assembles it from `tables` and `figures`."""
