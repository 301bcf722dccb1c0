"""Reading what earlier releases stored. No code outside this folder knows of an earlier version."""
