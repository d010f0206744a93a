"""Plans and runs the jobs that dehaze files."""
