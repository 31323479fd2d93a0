"""The `codedsi` command: one thin module per subcommand."""
