"""The artifact file, its versions and the live pointer."""
