"""The training of the review reader: its labelled sentences, and the command that makes its weights."""
