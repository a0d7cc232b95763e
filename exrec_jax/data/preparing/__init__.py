"""Reviews to a corpus: cleaning, selection and splits."""
