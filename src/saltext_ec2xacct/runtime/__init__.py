"""Running a command's process: its workers, signals, progress lines and error messages."""
