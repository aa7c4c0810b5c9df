"""The private link from the controller to the programs of a workspace."""
