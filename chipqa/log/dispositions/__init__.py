"""What people decide about wafers, lots and files. All of it stays on record."""
