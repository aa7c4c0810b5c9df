"""The credentials that may go to the broker, and the rule for the files that stay here."""
