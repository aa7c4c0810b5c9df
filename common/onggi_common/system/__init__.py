"""Small facts about the machine that a program runs on, and about its network."""
