"""The `nova-rpc-pin upgrade` command. The charm's leader decides whose turn it is, and the command runs the turns.

    command.py         Shows the summary, asks for confirmation once, and returns the exit code.
    driver.py          Goes through the plan: the backup and the pin, the hosts, the unpin, the data migrations.
    runner.py          Runs one step of that plan.
    rollout.py         Asks the leader for turns, and reports how each has ended.
    turn.py            Takes one host through its turn.
    leader_client.py   Holds the lease, and carries the messages to the leader.

A run keeps no local state that the next run needs. So it may be killed at any point, and the same command continues.
"""
