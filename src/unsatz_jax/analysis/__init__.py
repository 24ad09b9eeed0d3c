"""The public jobs, on tables: simulate, fit and score."""
