"""The use cases. A service takes a `Context`, changes the store and nudges the reconciler."""
