"""All that a task needs before its process starts: directories, files, environment, command."""
