"""The controller: public routes, access control, and making runtimes match the store."""
