"""The catalogue of classes, their statistics, and the database of examples."""
