"""A cloud of real systemd, apt, RabbitMQ, MariaDB, placement and Nova, in containers."""
