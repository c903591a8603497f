"""The tables, and all in which SQLite and PostgreSQL differ."""
