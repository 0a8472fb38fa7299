"""The command line: arguments, files, processes and output formats."""
