"""Decide which hosts restart or upgrade next. Rolling restarts and rolling upgrades follow the same rules.

A restart, which applies or lifts the pin, is done by the unit itself when it finds its turn in the order. An upgrade
is done by `nova-rpc-pin upgrade`, because only a client can run the principal's actions. The command asks the leader
for turns, carries them out, and reports back.

    states.py     The state of one host, and every transition between those states.
    schedule.py   Which hosts may begin next. `plan` prints the same schedule.
    hosts.py      What the units' reports and Nova's database say of each host.
    outcomes.py   How turns end, as the units and the command report it.
    harm.py       The harm that a turn has done to a guest.
    stages.py     The stage of the roll as a whole: checking, rolling, paused or halted.
    messages.py   What the command and the leader say to each other.
"""
