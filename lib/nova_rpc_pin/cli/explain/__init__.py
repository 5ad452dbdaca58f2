"""This package reads the input of `explain`, and prints the result. The packed charm leaves it out.

    paths -> files (walk) -> text (archives) -> excerpts -> the tally in `explain/` -> printout

Every stage is a stream, so nothing is written to disk and memory does not grow with a log. A stage that cannot read
something records that in `Coverage` and goes on, so one bad file never hides the findings of another.
"""
