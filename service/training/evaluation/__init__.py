"""Measures a model on unseen chips, and says whether it may go live."""
