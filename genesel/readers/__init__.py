"""Read users' files as a Study or as an unlabelled matrix."""

from genesel.readers.reader import read, read_matrix

__all__ = ["read", "read_matrix"]
