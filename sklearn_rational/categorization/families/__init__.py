"""The statistics and the predictive distribution of each kind of column within a cluster."""
