"""Whether anything is going on in the sandbox. It is looked at only when the controller asks."""
