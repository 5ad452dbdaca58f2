"""The code that observes and changes one machine.

It uses only the standard library, because apt and systemd also run it outside the charm.

machine.py        The entry point for hooks: observe, act, report.
jobs.py           The entry point for apt and systemd.
installation.py   One hook's work for Nova or for Ironic. It passes down only the parts of the order that are needed.
joblog.py         Carries the jobs' log lines to Juju's log.
restart/          A turn in a roll.
background/       Slow work: the census, data migrations, schema syncs, downloads, and probing Ironic's API.
pinning/          The pin on disk, and in each running service.
system/           Access to files, systemd, dpkg and Nova's tools.
"""
