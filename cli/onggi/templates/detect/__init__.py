"""Works out a first template from a project and its user's settings."""
