"""`upgrade --empty-hosts`: move a compute's guests away in its turn, through Nova's public API.

    checks.py      Finds out, before anything changes, whether the hosts can be emptied.
    turn.py        Is a compute's turn with the emptying, and with the reboot.
    room.py        Keeps count of the room on the other hosts, for all turns at once.
    migration.py   Moves one guest.
    api.py         Asks Nova and placement.
    sdk.py         Logs in, with openstacksdk.

The rules for who can move and where to are in `plan/moves.py`.
"""
