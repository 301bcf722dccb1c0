"""Running a class-incremental protocol end to end, and reporting on it."""
