"""Anderson's rational model of categorization: a Dirichlet process mixture over a table."""
