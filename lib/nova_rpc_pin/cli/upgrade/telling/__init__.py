"""The output for the operator: the summary before the confirmation, the progress, and the report of a stop."""
