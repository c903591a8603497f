"""From files to chips."""
