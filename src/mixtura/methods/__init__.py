"""One file for each way to cluster a table: a Spec in, a result out."""
