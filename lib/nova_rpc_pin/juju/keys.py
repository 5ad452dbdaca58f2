"""The keys in our databags."""

REPORT = "nova-rpc-pin-report"
ORDER = "nova-rpc-pin-order"
HISTORY = "nova-rpc-pin-history"
GOAL_STATE = "nova-rpc-pin-roster"
