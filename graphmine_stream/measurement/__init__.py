"""What prefetching did on a site: the outcomes in the log, and the holdout comparison."""
