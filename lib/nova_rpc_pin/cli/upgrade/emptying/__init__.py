"""`upgrade --empty-hosts`, which moves a compute's guests away during its turn, through Nova's public API.

    checks.py          Finds out, before anything changes, whether the hosts can be emptied.
    emptying_turn.py   Adds the emptying and the reboot to a compute's turn.
    room.py            Tracks the free capacity of the other hosts, for all turns at once.
    migration.py       Moves one guest.
    api.py             Calls Nova and placement.
    sdk.py             Logs in and sends the requests, with openstacksdk.

The rules for which guests can move, and where to, are in `plan/moves.py`.
"""
