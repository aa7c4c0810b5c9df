"""The sandbox's end of moving a conversation. The laptop runs it over SSH."""
