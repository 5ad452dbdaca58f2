"""The keys in our databags."""

REPORT = "nova-rpc-pin-report"
ORDER = "nova-rpc-pin-order"
GOAL_STATE = "nova-rpc-pin-roster"
