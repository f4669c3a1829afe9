"""The figures of studies. `figures` says which each kind gets."""
