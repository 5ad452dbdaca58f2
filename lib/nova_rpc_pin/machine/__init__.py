"""One machine: its packages, files and services. Standard library only, since apt and systemd run it too."""
