"""genesel against its fastest peers. Run with `make bench`."""
