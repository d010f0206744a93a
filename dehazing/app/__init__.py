"""Flag parsing and error reporting that all commands and trainers share."""
