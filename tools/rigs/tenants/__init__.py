"""Tenants of the lab's Nova: unprivileged users with long-lived guests, who know nothing of any upgrade."""
