"""The search of observations, and the index that it uses."""
