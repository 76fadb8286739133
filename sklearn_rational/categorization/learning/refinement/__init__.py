"""The categorizer under "auto": the Dirichlet process's clusters, refined on the label loss."""
