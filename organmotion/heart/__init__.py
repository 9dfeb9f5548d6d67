"""Building a tetrahedral heart and moving it."""
