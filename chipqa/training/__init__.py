"""From labelled chips to a model and an account of its risk."""
