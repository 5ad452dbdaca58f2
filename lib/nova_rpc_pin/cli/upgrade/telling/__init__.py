"""What the operator reads: the summary before the question, progress, and the account of a stop."""
