"""From a table to its columns' roles: tests, identity and label."""
