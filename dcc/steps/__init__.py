"""The kinds of step. Each compiles to checks or transforms, and a change of columns."""
