"""The kinds of step. Each compiles to checks and a change of columns."""
