"""`nova-rpc-pin upgrade`. The charm's leader decides whose turn it is, and this carries the turns out.

    command.py   Shows the summary, asks once, and gives the exit code.
    driver.py    Goes through the plan: the backup and the pin, the hosts, the unpin, the data migrations.
    runner.py    Runs one step of that plan.
    rollout.py   Asks the leader for turns, and reports how each has ended.
    turn.py      Takes one host through its turn.
    leader.py    Holds the lease, and carries the messages to the leader.

A run keeps nothing that the next one needs. So it may be killed anywhere, and the same command goes on.
"""
