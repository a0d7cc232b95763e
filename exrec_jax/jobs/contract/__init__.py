"""What every model with a network must do. `exrec check` and this project's tests run the same checks."""
