"""The functions that `dcc` offers. Each makes the job's Runtime and wires the layers together."""
