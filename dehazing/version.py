"""The package's version. Reading it from the installed metadata would slow every command."""

VERSION = "0.5.0"
