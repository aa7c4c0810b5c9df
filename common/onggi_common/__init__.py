"""Code that at least two of Onggi's programs run. Anything that only one needs stays with it."""
