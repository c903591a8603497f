"""How far each die stands out: what the screens cut on, and what a trace goes by."""
