"""From the lines of a log to what went wrong between two releases, and what to do about it.

    text -> lines -> records -> sightings -> problems -> findings -> sentences

Each stage is a stream or is bounded, so memory does not grow with the log.

No text from a log is kept or printed. What passes from a sighting to a problem is numbers, times, names that
our own tables list, and the class name of a versioned object. So no escape and no credential has a way out.
"""
