"""This package tells from the text of a log what went wrong between two releases, and what to do about it.

    text -> records -> sightings (wordings) -> mismatches (diagnosis) -> findings (tally) -> sentences (cures)

Each stage is a stream or is bounded, so memory does not grow with the log. `cli/explain/` supplies the text.
An error whose answer is always the same needs only a row in `known_errors.py`.

No free text from a log is kept or printed. What passes from a sighting to a finding is numbers, times, names that our
own tables list, the class name of a versioned object, and the host in a syslog prefix. So neither a terminal escape
nor a credential has a way out.
"""
