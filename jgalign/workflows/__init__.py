"""`jgalign.link`, `jgalign.train` and `jgalign.lexicon`: host code that joins `io` to the numerical packages."""
