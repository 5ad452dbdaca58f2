"""The rules. Nothing here knows ops, a clock, a file or a process: those are inputs."""
