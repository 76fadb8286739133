"""From users' tables to plain arrays, and back."""
