"""What users ask of the server. A service changes the store, and tells the reconciler."""
