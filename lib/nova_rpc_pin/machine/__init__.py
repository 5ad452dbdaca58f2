"""One machine. Standard library only, because apt and systemd run this code outside the charm too.

machine.py        What a hook calls: observe, act, report.
jobs.py           What apt and systemd call.
installation.py   Nova or Ironic here, under one order. The order goes no further down than its parts are needed.
joblog.py         How what those log reaches Juju's log.
restart/          A turn in a roll.
background/       The census, data migrations, and asking Ironic's API.
pinning/          The pin on disk, and in each running service.
system/           Files, systemd, dpkg and Nova's tools.
"""
