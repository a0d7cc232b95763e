"""Claims from reviews, the choice among them, and the checks on what a model wrote."""
