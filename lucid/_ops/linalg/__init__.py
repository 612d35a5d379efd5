"""The operations behind `lucid.linalg`. They run on the host, through NumPy's LAPACK."""
