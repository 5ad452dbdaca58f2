"""Users of a lab's Nova who are no administrators, keep their guests for long, and know nothing of any upgrade."""
