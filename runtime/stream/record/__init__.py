"""The record of every event and answer, in SQLite, and what can be asked of it."""
