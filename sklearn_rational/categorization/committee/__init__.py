"""What "auto" adds to the categorizer: learned priors and a committee of three members."""
